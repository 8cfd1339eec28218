title: When a release renames everything, the old Deployment and the ConfigMap that it mounts stay until the new one is healthy
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: shop-conf}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              volumes: [{name: conf, configMap: {name: shop-conf}}]
              containers: [{name: app, image: "shop:1"}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - reports: {Healthy: Healthy}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: store-conf}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: store}
        spec:
          selector: {matchLabels: {app: store}}
          template:
            metadata: {labels: {app: store}}
            spec:
              volumes: [{name: conf, configMap: {name: store-conf}}]
              containers: [{name: app, image: "store:1"}]
  - sleep: 1
  - live: deployment/shop
  - live: configmap/shop-conf
  - reports: {Synced: InSync}
  - kubectl: patch deployment/store --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: deployment/shop, absent: true}
  - {live: configmap/shop-conf, absent: true}
