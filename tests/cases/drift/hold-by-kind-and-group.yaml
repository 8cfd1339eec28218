title: A hold that names its kind with the group protects a hot fix
steps:
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1"}]
    options: {holds: [{kind: Deployment.apps, name: shop, until: "2000-01-01T00:00:00Z"}]}
  - kubectl: patch bundle/case --type=json --patch-file=/dev/stdin
    stdin: [{op: replace, path: /spec/holds/0/until, value: "2099-01-01T00:00:00Z"}]
  - reports: {Synced: Held}
  - kubectl: set image deployment/shop app=shop:fix
  - sleep: 1
  - {live: deployment/shop, at: /spec/template/spec/containers/0/image, is: "shop:fix"}
