title: A dropped object is pruned although the version it was declared under is no longer served
steps:
  - given:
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
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: wool}}]
  - live: looms.$NS.example.com/one
  - kubectl: |-
      patch crd looms.$NS.example.com --type=json -p '[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/1"},{"op":"replace","path":"/spec/versions/1/name","value":"v2"},{"op":"replace","path":"/spec/versions/0/served","value":false},{"op":"replace","path":"/spec/versions/0/storage","value":false}]'
  - reports: {Synced: KindUnknown}
  - declare: []
  - kubectl: |-
      wait --for=delete looms.v2.$NS.example.com/one --timeout=15s
  - reports: {Synced: InSync}
