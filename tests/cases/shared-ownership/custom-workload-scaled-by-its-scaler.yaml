title: A custom workload stays at zero while a declared scaler names it, and returns to its number when the scaler names another
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: pools.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Pool, plural: pools}
          versions:
            - name: v1
              served: true
              storage: true
              subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: scalers.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Scaler, plural: scalers}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare:
      - &pool {apiVersion: $NS.example.com/v1, kind: Pool, metadata: {name: workers}, spec: {replicas: 2}}
      - &scaler {apiVersion: $NS.example.com/v1, kind: Scaler, metadata: {name: load}, spec: {scaleTargetRef: {apiVersion: $NS.example.com/v1, kind: Pool, name: workers}}}
  - kubectl: patch pools.$NS.example.com/workers --type=merge --field-manager=scaler --patch-file=/dev/stdin
    stdin: {spec: {replicas: 0}}
  - quiet: true
  - {live: pools.$NS.example.com/workers, at: /spec/replicas, is: 0}
  - declare:
      - *pool
      - {<<: *scaler, spec: {scaleTargetRef: {apiVersion: $NS.example.com/v1, kind: Pool, name: others}}}
  - {live: pools.$NS.example.com/workers, at: /spec/replicas, is: 2}
