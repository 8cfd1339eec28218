title: Undoing a swap that a CEL rule on the spec forbids keeps the fields of two other controllers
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
                    spec: {type: object, x-kubernetes-validations: [{rule: "has(self.git) != has(self.oci)"}, {rule: "has(self.git) != has(self.tag)"}], properties: {git: {type: string}, oci: {type: string}, tag: {type: string}, audit: {type: string}, zone: {type: string}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {git: main}}]
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge --field-manager=auditor -p '{"spec":{"audit":"kept"}}'
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge --field-manager=placer -p '{"spec":{"zone":"east"}}'
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge -p '{"spec":{"git":null,"oci":"latest","tag":"x"}}'
  - {live: looms.$NS.example.com/one, at: /spec/git, is: main}
  - {live: looms.$NS.example.com/one, at: /spec, is: {git: main, audit: kept, zone: east}}
