title: A release whose request exceeds a limit that someone added removes only that limit
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", resources: {requests: {cpu: 100m}}}]}}}}]
  - kubectl: |-
      patch deployment/web --field-manager=sizer -p '{"spec":{"template":{"spec":{"containers":[{"name":"app","resources":{"limits":{"cpu":"1","memory":"1Gi"},"requests":{"memory":"1Gi"}}}]}}}}'
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", resources: {requests: {cpu: "2"}}}]}}}}]
  - {live: deployment/web, at: /spec/template/spec/containers/0/resources/requests/cpu, is: "2"}
  - {live: deployment/web, at: /spec/template/spec/containers/0/resources, is: {requests: {cpu: "2", memory: 1Gi}, limits: {memory: 1Gi}}}
