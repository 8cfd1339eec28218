title: Drift on an object whose new declaration waits for a lower wave does not bring that declaration in early
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: switch, annotations: {trueup.dev/wave: "1"}}, data: {schema: old, note: ours}}
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: migrator}
        spec:
          selector: {matchLabels: {app: migrator}}
          template:
            metadata: {labels: {app: migrator}}
            spec:
              containers: [{name: app, image: "migrator:1"}]
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: switch, annotations: {trueup.dev/wave: "1"}}, data: {schema: new, note: ours}}
  - reports: {Synced: Waiting}
  - kubectl: patch configmap/switch --type=merge --patch-file=/dev/stdin
    stdin: {data: {note: theirs}}
  - sleep: 1
  - {live: configmap/switch, at: /data/schema, is: old}
  - kubectl: patch deployment/migrator --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: configmap/switch, at: /data, is: {schema: new, note: ours}}
