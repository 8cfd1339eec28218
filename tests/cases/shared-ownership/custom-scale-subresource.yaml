title: The field behind a custom kind's scale is yielded to an autoscaler, defended against kubectl, and keeps its number when dropped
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
              subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec: {type: object, properties: {size: {type: integer}, yarn: {type: string}}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {size: 2, yarn: wool}}]
  - kubectl: |-
      scale looms.$NS.example.com/one --replicas=9
  - {live: looms.$NS.example.com/one, at: /spec/size, is: 2}
  - kubectl: |-
      patch looms.$NS.example.com/one --subresource=scale --type=merge --field-manager=autoscaler -p '{"spec":{"replicas":7}}'
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {size: 2, yarn: silk}}]
  - {live: looms.$NS.example.com/one, at: /spec, is: {size: 7, yarn: silk}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {size: 3, yarn: silk}}]
  - {live: looms.$NS.example.com/one, at: /spec/size, is: 3}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: flax}}]
  - {live: looms.$NS.example.com/one, at: /spec, is: {size: 3, yarn: flax}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Loom, metadata: {name: one}, spec: {yarn: jute}}]
  - {live: looms.$NS.example.com/one, at: /spec, is: {size: 3, yarn: jute}}
  - quiet: true
