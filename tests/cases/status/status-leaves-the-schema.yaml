title: An object that had a status stays StatusPruned once its CRD has dropped that, through later writes and restarts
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
              subresources: {status: {}}
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec: &free {type: object, x-kubernetes-preserve-unknown-fields: true}
                    status: *free
  - declare: [&kiln {apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: north}, spec: {degrees: 900}}]
  - kubectl: patch kilns.$NS.example.com/north --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {phase: Running}}
  - reports: {Healthy: Healthy}
  - kubectl: patch crd/kilns.$NS.example.com --type=json --patch-file=/dev/stdin
    stdin: [{op: remove, path: /spec/versions/0/schema/openAPIV3Schema/properties/status}]
  - reports: {Healthy: StatusPruned}
  - declare: [{<<: *kiln, spec: {degrees: 950}}]
  - kubectl: patch kilns.$NS.example.com/north --type=merge --patch-file=/dev/stdin
    stdin: {metadata: {managedFields: [{}]}}
  - quiet: true
  - reports: {Healthy: StatusPruned}
