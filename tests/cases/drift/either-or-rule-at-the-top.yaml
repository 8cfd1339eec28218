title: A swap that a CEL rule on the whole spec forbids is undone, and what others added elsewhere in the spec stays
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
                    spec: {type: object, x-kubernetes-validations: [{rule: "has(self.git) != has(self.oci)"}], properties: {git: {type: string}, oci: {type: string}, audit: {type: string}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {git: main}}]
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge -p '{"spec":{"git":null,"oci":"latest","audit":"kept"}}'
  - {live: looms.$NS.example.com/one, at: /spec/git, is: main}
  - {live: looms.$NS.example.com/one, at: /spec, is: {git: main, audit: kept}}
