title: The ServiceAccount that a Deployment stops naming is pruned only when the Deployment is healthy without it
steps:
  - declare:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              serviceAccountName: shop
              containers: [{name: app, image: "shop:1"}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - reports: {Healthy: Healthy}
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
  - {live: deployment/shop, at: /spec/template/spec/serviceAccountName, absent: true}
  - live: serviceaccount/shop
  - reports: {Synced: InSync}
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: serviceaccount/shop, absent: true}
