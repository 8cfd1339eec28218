title: A CRD whose scope changes keeps its objects, and nobody is advised to recreate it
steps:
  - declare:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: ledgers.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Ledger, plural: ledgers}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - reports: {Healthy: Healthy}
  - given: [{apiVersion: $NS.example.com/v1, kind: Ledger, metadata: {name: takings}, spec: {sum: 12}}]
  - declare:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: ledgers.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Cluster
          names: {kind: Ledger, plural: ledgers}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - {reports: {Synced: Immutable}, hides: [trueup.dev/recreate]}
  - {live: ledgers.$NS.example.com/takings, at: /spec/sum, is: 12}
