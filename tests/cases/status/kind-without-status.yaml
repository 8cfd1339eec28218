title: A kind whose type has no status is healthy, although its CRD has the subresource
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
  - declare: [{apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: north}, spec: {degrees: 900}}]
  - reports: {Synced: InSync, Healthy: Healthy}
