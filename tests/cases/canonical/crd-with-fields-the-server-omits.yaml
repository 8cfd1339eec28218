title: A generated CRD that spells out what the server omits is in sync, and is not said to lose fields
steps:
  - declare:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: vaults.$NS.example.com, creationTimestamp: null}
        spec:
          group: $NS.example.com
          scope: Namespaced
          preserveUnknownFields: false
          names: {kind: Vault, plural: vaults, shortNames: [], categories: []}
          versions:
            - name: v1
              served: true
              storage: true
              deprecated: false
              additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size, priority: 0}]
              subresources: {}
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec: {type: object, nullable: false, required: [], properties: {size: {type: integer, minimum: 0, description: ""}}}
        status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}
  - quiet: true
  - reports: {Healthy: Healthy}
