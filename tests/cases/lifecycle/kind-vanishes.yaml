title: An object whose CRD is deleted is KindUnknown, and comes back with the CRD
steps:
  - given: &crd
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: looms.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Loom, plural: looms}
          versions:
            - name: v1
              served: true
              storage: true
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec: {type: object, properties: {yarn: {type: string}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: wool}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: note}}]
  - live: looms.$NS.example.com/one
  - kubectl: |-
      delete crd looms.$NS.example.com
  - {reports: {Synced: KindUnknown}, mentions: [Loom]}
  - given: *crd
  - {live: looms.$NS.example.com/one, at: /spec/yarn, is: wool}
  - kubectl: |-
      delete crd looms.$NS.example.com
  - reports: {Synced: KindUnknown}
  - kubectl: |-
      delete bundles.trueup.dev/case --timeout=20s
  - {live: configmap/note, absent: true}
