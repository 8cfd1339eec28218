title: A field swapped by hand for one that a CEL rule forbids beside it is swapped back, and a harmless addition stays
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
                    spec: {type: object, properties: {source: {type: object, x-kubernetes-validations: [{rule: "has(self.git) != has(self.oci)"}], properties: {git: {type: string}, oci: {type: string}, note: {type: string}}}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {source: {git: main}}}]
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge --field-manager=clerk -p '{"spec":{"source":{"note":"checked"}}}'
  - kubectl: |-
      patch looms.$NS.example.com/one --type=merge -p '{"spec":{"source":{"git":null,"oci":"latest"}}}'
  - {live: looms.$NS.example.com/one, at: /spec/source/git, is: main}
  - {live: looms.$NS.example.com/one, at: /spec/source, is: {git: main, note: checked}}
  - quiet: true
