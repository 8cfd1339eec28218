title: A limit added by hand that the declared request exceeds goes, and a limit on another resource stays
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", resources: {requests: {cpu: "2"}}}]}}}}]
  - kubectl: |-
      set resources deployment/web --requests=cpu=100m --limits=cpu=200m,memory=1Gi
  - {live: deployment/web, at: /spec/template/spec/containers/0/resources/requests/cpu, is: "2"}
  - {live: deployment/web, at: /spec/template/spec/containers/0/resources/limits, is: {memory: 1Gi}}
  - quiet: true
