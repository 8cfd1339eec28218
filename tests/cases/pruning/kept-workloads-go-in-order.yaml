title: Workloads that were kept for their successor still go from the highest wave down
steps:
  - declare:
      - &deployment
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: a-base}
        spec:
          selector: {matchLabels: {app: shop}}
          template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: "shop:1"}]}}
      - {<<: *deployment, metadata: {name: b-top, finalizers: [example.com/drain], annotations: {trueup.dev/wave: "1"}}}
  - kubectl: patch deployment/a-base --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: &healthy {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - reports: {Synced: InSync}
  - declare: [{<<: *deployment, metadata: {name: next}}]
  - kubectl: patch deployment/next --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: *healthy
  - {live: deployment/b-top, at: /metadata/deletionTimestamp}
  - live: deployment/a-base
  - kubectl: patch deployment/b-top --type=merge --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: null}}
  - {live: deployment/a-base, absent: true}
