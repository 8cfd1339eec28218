title: A custom object that came with its CRD is made again while a later wave is still waiting
steps:
  - declare:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: queues.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Queue, plural: queues}
          versions:
            - name: v1
              served: true
              storage: true
              subresources: {status: {}}
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      - {apiVersion: $NS.example.com/v1, kind: Queue, metadata: {name: orders}, spec: {depth: 3}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: afterwards, annotations: {trueup.dev/wave: "1"}}}
  - live: queues.$NS.example.com/orders
  - kubectl: delete queues.$NS.example.com/orders
  - {live: queues.$NS.example.com/orders, at: /spec/depth, is: 3}
  - {live: configmap/afterwards, absent: true}
