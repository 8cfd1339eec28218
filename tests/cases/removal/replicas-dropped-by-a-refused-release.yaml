title: Replicas keep their number when the release that drops them is refused, and when the next one goes through
steps:
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          replicas: 12
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1"}]
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:2", imagePullPolicy: Sometimes}]
  - reports: {Synced: Invalid}
  - &twelve {live: deployment/shop, at: /spec/replicas, is: 12}
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:2"}]
  - {live: deployment/shop, at: /spec/template/spec/containers/0/image, is: "shop:2"}
  - *twelve
