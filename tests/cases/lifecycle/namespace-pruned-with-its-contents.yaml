title: A Namespace marked to go is pruned with its contents, and a custom object goes while its CRD stays
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-b, annotations: {trueup.dev/prune: "true"}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: inner, namespace: $NS-b}}
      - {apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: wool}}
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
  - reports: {Synced: InSync, Healthy: Healthy}
  - declare: []
  - {live: looms.$NS.example.com/one, absent: true}
  - {live: namespace/$NS-b, absent: true}
  - live: crd/looms.$NS.example.com
  - reports: {Synced: InSync}
