title: A dropped env entry goes although a superseded tool applied it too, and adoption itself removes nothing
steps:
  - kubectl: apply --server-side --field-manager=old-deployer -f -
    stdin:
      apiVersion: v1
      kind: List
      items:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop}
          spec:
            selector: {matchLabels: {app: shop}}
            template:
              metadata: {labels: {app: shop}}
              spec:
                containers: [{name: app, image: "shop:1", env: [{name: OLD, value: "1"}, {name: UNDECLARED, value: "1"}]}]
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: OLD, value: "1"}]}]
    options: &options {supersedes: [old-deployer]}
  - quiet: true
  - &kept {live: deployment/shop, at: /spec/template/spec/containers/0/env/name=UNDECLARED}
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
    options: *options
  - {live: deployment/shop, at: /spec/template/spec/containers/0/env/name=OLD, absent: true}
  - *kept
