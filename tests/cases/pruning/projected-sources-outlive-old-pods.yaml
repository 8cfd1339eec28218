title: What a StatefulSet's old pods have in a projected volume is pruned only when it is healthy, and what they never used goes at once
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: keys-a}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-a}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: unused}}
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              volumes: [{name: all, projected: {sources: [{secret: {name: keys-a}}, {configMap: {name: conf-a}}]}}]
              containers: [{name: app, image: "db:1"}]
  - kubectl: patch statefulset/db --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, readyReplicas: 1, availableReplicas: 1, currentReplicas: 1, updatedReplicas: 1, currentRevision: r1, updateRevision: r1}}
  - reports: {Healthy: Healthy}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: keys-b}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-b}}
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              volumes: [{name: all, projected: {sources: [{secret: {name: keys-b}}, {configMap: {name: conf-b}}]}}]
              containers: [{name: app, image: "db:1"}]
  - {live: configmap/unused, absent: true}
  - live: secret/keys-a
  - live: configmap/conf-a
  - {reports: {Synced: InSync}, mentions: [keys-a, conf-a]}
  - kubectl: patch statefulset/db --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 2, replicas: 1, readyReplicas: 1, availableReplicas: 1, currentReplicas: 1, updatedReplicas: 1, currentRevision: r2, updateRevision: r2}}
  - {live: secret/keys-a, absent: true}
  - {live: configmap/conf-a, absent: true}
