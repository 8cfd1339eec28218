title: An ignored value in a plain list follows its item when a release puts another item in front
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
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {routes: [{name: a, weight: 1}, {name: b, weight: 2}]}}]
    options: &ignore {ignore: [{kind: Loom, paths: [/spec/routes/name=b/weight]}]}
  - kubectl: |-
      patch looms.$NS.example.com/one --type=json -p '[{"op":"replace","path":"/spec/routes/1/weight","value":9},{"op":"remove","path":"/spec/routes/0"}]'
  - {live: looms.$NS.example.com/one, at: /spec/routes, is: [{name: a, weight: 1}, {name: b, weight: 9}]}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {routes: [{name: z, weight: 0}, {name: a, weight: 1}, {name: b, weight: 2}]}}]
    options: *ignore
  - {live: looms.$NS.example.com/one, at: /spec/routes, is: [{name: z, weight: 0}, {name: a, weight: 1}, {name: b, weight: 9}]}
