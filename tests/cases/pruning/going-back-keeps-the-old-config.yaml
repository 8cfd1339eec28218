title: A ConfigMap that waits to be pruned is not, once a release goes back to it, and the abandoned one goes with no further release
steps:
  - declare: &first
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-a}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              volumes: [{name: conf, configMap: {name: conf-a}}]
              containers: [{name: app, image: "shop:1"}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: configmap/conf-a, at: /metadata/uid, unchanged: true}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-b}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              volumes: [{name: conf, configMap: {name: conf-b}}]
              containers: [{name: app, image: "shop:1"}]
  - {live: deployment/shop, at: /metadata/generation, is: 2}
  - declare: *first
  - {live: deployment/shop, at: /metadata/generation, is: 3}
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 3, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: configmap/conf-b, absent: true}
  - {live: configmap/conf-a, at: /metadata/uid, unchanged: true}
