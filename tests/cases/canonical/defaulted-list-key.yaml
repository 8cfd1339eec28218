title: Items of a custom list whose second key is defaulted are kept apart, repaired and dropped one by one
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
                    spec: {type: object, properties: {ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port, proto], items: {type: object, required: [port], properties: {port: {type: integer}, proto: {type: string, default: tcp}, tag: {type: string}, open: {type: boolean, default: true}}}}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {ports: [{port: 53, proto: udp, tag: a}, {port: 53, tag: b, open: false}]}}]
  - kubectl: |-
      patch looms.$NS.example.com/one --type=json -p '[{"op":"remove","path":"/spec/ports/1"}]'
  - {live: looms.$NS.example.com/one, at: /spec/ports/1, is: {port: 53, proto: tcp, tag: b, open: false}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {ports: [{port: 53, proto: udp, tag: a}, {port: 53, tag: b}]}}]
  - {live: looms.$NS.example.com/one, at: /spec/ports/1/open, is: true}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {ports: [{port: 53, proto: udp, tag: a}]}}]
  - {live: looms.$NS.example.com/one, at: /spec/ports, is: [{port: 53, proto: udp, tag: a, open: true}]}
  - quiet: true
