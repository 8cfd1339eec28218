title: A StatefulSet and a DaemonSet are healthy only when every pod is ready and updated
steps:
  - declare:
      - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: &pod {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}
      - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: *pod}}
  - kubectl: |-
      patch statefulset/web --subresource=status -p '{"status":{"observedGeneration":1,"replicas":2,"readyReplicas":2,"availableReplicas":2,"currentReplicas":2,"updatedReplicas":2,"currentRevision":"a","updateRevision":"a"}}'
  - kubectl: |-
      patch daemonset/web --subresource=status -p '{"status":{"observedGeneration":1,"desiredNumberScheduled":2,"currentNumberScheduled":2,"numberReady":2,"numberAvailable":2,"updatedNumberScheduled":1}}'
  - reports: {Healthy: Progressing}
  - kubectl: |-
      patch daemonset/web --subresource=status -p '{"status":{"updatedNumberScheduled":2}}'
  - reports: {Healthy: Healthy}
  - kubectl: |-
      patch statefulset/web --subresource=status -p '{"status":{"updateRevision":"b","updatedReplicas":1}}'
  - reports: {Healthy: Progressing}
