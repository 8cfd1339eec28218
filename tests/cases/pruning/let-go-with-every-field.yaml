title: A workload that is let go keeps every field, is not rolled, and is no longer repaired
steps:
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop, labels: {team: shop}, annotations: {helm.sh/resource-policy: keep}}
        spec:
          replicas: 3
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: MODE, value: fast}]}]
  - &spec {live: deployment/shop, at: /spec, unchanged: true}
  - declare: []
  - reports: {Synced: InSync}
  - *spec
  - {live: deployment/shop, at: /metadata/labels/team, is: shop}
  - kubectl: set image deployment/shop app=shop:theirs
  - sleep: 1
  - {live: deployment/shop, at: /spec/template/spec/containers/0/image, is: "shop:theirs"}
