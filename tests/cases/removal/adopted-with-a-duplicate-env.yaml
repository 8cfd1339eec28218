title: Adopting a Deployment that has one env name twice leaves exactly the declared entry
steps:
  - given:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: MODE, value: fast}, {name: ZONE, value: east}, {name: MODE, value: slow}]}]
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: MODE, value: fast}, {name: ZONE, value: east}]}]
  - {live: deployment/shop, at: /spec/template/spec/containers/0/env, is: [{name: MODE, value: fast}, {name: ZONE, value: east}]}
  - quiet: true
