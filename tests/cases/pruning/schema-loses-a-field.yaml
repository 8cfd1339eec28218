title: A field that a CRD change starts to prune is named, and comes back when the schema has it again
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
                    spec: {type: object, properties: {yarn: {type: string}, width: {type: integer}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: wool, width: 3}}]
  - quiet: true
  - kubectl: |-
      patch crd looms.$NS.example.com --type=json -p '[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/width"}]'
  - {reports: {Synced: FieldsDropped}, mentions: [width]}
  - kubectl: |-
      patch crd looms.$NS.example.com --type=json -p '[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/width","value":{"type":"integer"}}]'
  - {live: looms.$NS.example.com/one, at: /spec/width, is: 3}
  - quiet: true
