title: An object whose new declaration is refused keeps what others added to it
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      set resources deployment/web --limits=memory=1Gi
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", resources: {requests: {cpu: "2"}, limits: {cpu: "1"}}}]}}}}]
  - reports: {Synced: Invalid}
  - {live: deployment/web, at: /spec/template/spec/containers/0/resources, is: {limits: {memory: 1Gi}}}
