title: A CRD marked to go stays while another Bundle declares an object of its kind
steps:
  - declare:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: metrics.$NS.example.com, annotations: {trueup.dev/prune: "true"}}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Metric, plural: metrics}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: user}, spec: {resources: [{apiVersion: $NS.example.com/v1, kind: Metric, metadata: {name: hits}, spec: {unit: each}}]}}
  - live: metrics.$NS.example.com/hits
  - {live: metrics.$NS.example.com/hits, at: /metadata/uid, unchanged: true}
  - declare: []
  - sleep: 2
  - {live: crd/metrics.$NS.example.com, at: /metadata/deletionTimestamp, absent: true}
  - {live: metrics.$NS.example.com/hits, at: /metadata/uid, unchanged: true}
  - {live: bundle/user, at: /status/conditions/type=Synced/reason, is: InSync}
