title: A status of nothing but empty containers is no status, and the missing subresource is named
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: kilns.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Kiln, plural: kilns}
          versions:
            - name: v1
              served: true
              storage: true
              subresources: {}
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec: &free {type: object, x-kubernetes-preserve-unknown-fields: true}
                    status: *free
  - declare: [{apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: north}, spec: {degrees: 900}}]
  - kubectl: &report patch kilns.$NS.example.com/north --type=merge --patch-file=/dev/stdin
    stdin: {status: {phase: Running}}
  - reports: {Healthy: Healthy}
  - {live: bundle/case, at: /status/objects/0/healthField, is: /status/phase}
  - kubectl: *report
    stdin: {status: {phase: null, members: {}, readyReplicas: 0}}
  - {reports: {Healthy: NoStatusYet}, mentions: [no status subresource]}
