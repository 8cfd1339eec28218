title: After an autoscaler has set the replicas, a kubectl scale to zero is still undone
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      patch deployment/web --subresource=scale --type=merge --field-manager=autoscaler -p '{"spec":{"replicas":5}}'
  - {live: deployment/web, at: /spec/replicas, is: 5}
  - kubectl: |-
      scale deployment/web --replicas=0
  - {live: deployment/web, at: /spec/replicas, is: 2}
