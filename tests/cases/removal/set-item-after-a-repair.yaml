title: An item of a set that was once put back still goes when it is dropped, and one that someone else added stays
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
                    spec: {type: object, properties: {yarns: {type: array, x-kubernetes-list-type: set, items: {type: string}}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarns: [wool, silk, flax]}}]
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge --field-manager=weaver -p '{"spec":{"yarns":["wool","flax","jute"]}}'
  - {live: looms.$NS.example.com/one, at: /spec/yarns, is: [wool, silk, flax, jute]}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarns: [wool, flax]}}]
  - {live: looms.$NS.example.com/one, at: /spec/yarns, is: [wool, flax, jute]}
  - quiet: true
