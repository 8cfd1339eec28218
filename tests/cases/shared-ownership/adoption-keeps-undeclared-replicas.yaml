title: With manualAdditions Remove, adopting a Deployment without declaring replicas does not shrink it to one
steps:
  - kubectl: apply -f -
    stdin:
      apiVersion: v1
      kind: List
      items:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop}
          spec:
            replicas: 6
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
              containers: [{name: app, image: "shop:1"}]
      - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: shop}, spec: {minReplicas: 3, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}}
    options: {manualAdditions: Remove}
  - quiet: true
  - {live: deployment/shop, at: /spec/replicas, is: 6}
