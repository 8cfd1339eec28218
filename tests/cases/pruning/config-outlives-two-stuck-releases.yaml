title: The ConfigMap of the pods that still serve outlasts a second release that is stuck as well
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-a}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: MODE, valueFrom: {configMapKeyRef: {name: conf-a, key: mode}}}]}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - reports: {Healthy: Healthy}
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
              containers: [{name: app, image: "shop:1", env: [{name: MODE, valueFrom: {configMapKeyRef: {name: conf-b, key: mode}}}]}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-c}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", env: [{name: MODE, valueFrom: {configMapKeyRef: {name: conf-c, key: mode}}}]}]
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 3, replicas: 2, updatedReplicas: 1}}
  - sleep: 2
  - live: configmap/conf-a
  - kubectl: patch deployment/shop --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 3, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: configmap/conf-a, absent: true}
  - {live: configmap/conf-b, absent: true}
  - live: configmap/conf-c
