title: A replaced Deployment and the ConfigMap of a changed one are still kept after a restart, and the status says so
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf-1}}
      - &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          selector: &selector {matchLabels: {app: web}}
          template: {metadata: &pod {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", envFrom: [{configMapRef: {name: conf-1}}]}]}}
      - {<<: *web, metadata: {name: worker}, spec: &plain {selector: *selector, template: {metadata: *pod, spec: {containers: [{name: app, image: "web:1"}]}}}}
  - declare:
      - {<<: *web, spec: *plain}
      - {<<: *web, metadata: {name: jobs}, spec: *plain}
  - quiet: true
  - {reports: {Synced: InSync}, mentions: [old pods of Deployment, came in its place]}
  - live: configmap/conf-1
  - live: deployment/worker
  - kubectl: patch deployment/jobs --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}
  - {live: deployment/worker, absent: true}
  - live: configmap/conf-1
