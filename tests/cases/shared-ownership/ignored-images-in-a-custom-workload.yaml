title: Images ignored with a star in a custom workload stay, while the rest of each container follows the release
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: rollouts.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Rollout, plural: rollouts}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare:
      - {apiVersion: $NS.example.com/v1, kind: Rollout, metadata: {name: shop}, spec: {containers: [{name: app, image: "shop:1", args: [slow]}, {name: log, image: "log:1"}]}}
    options: &options {ignore: [{kind: Rollout, paths: [/spec/containers/*/image]}]}
  - kubectl: patch rollouts.$NS.example.com/shop --type=json --field-manager=image-updater --patch-file=/dev/stdin
    stdin: [{op: replace, path: /spec/containers/0/image, value: "shop:7"}]
  - quiet: true
  - declare:
      - {apiVersion: $NS.example.com/v1, kind: Rollout, metadata: {name: shop}, spec: {containers: [{name: app, image: "shop:1", args: [fast]}, {name: log, image: "log:1"}]}}
    options: *options
  - {live: rollouts.$NS.example.com/shop, at: /spec/containers, is: [{name: app, image: "shop:7", args: [fast]}, {name: log, image: "log:1"}]}
  - quiet: true
