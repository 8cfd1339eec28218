title: A null, an empty map and an empty list in free-form content settle, and the empty list is defended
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
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {none: null, map: {}, list: [], deep: [{a: null}, null, []], "": blank, "a=b": 1, "*": 2}}]
  - quiet: true
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge -p '{"spec":{"list":[1],"map":{"theirs":1},"":"x","a=b":5,"*":5}}'
  - {live: looms.$NS.example.com/one, at: /spec/list, is: []}
  - {live: looms.$NS.example.com/one, at: /spec/, is: blank}
  - {live: looms.$NS.example.com/one, at: /spec/a=b, is: 1}
  - {live: looms.$NS.example.com/one, at: /spec/map, is: {theirs: 1}}
  - quiet: true
