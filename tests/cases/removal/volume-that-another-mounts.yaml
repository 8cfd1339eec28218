title: A dropped volume goes together with the mount that someone else added for it, while their env entry stays
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: v, emptyDir: {}}], containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      patch deployment/web --field-manager=injector -p '{"spec":{"template":{"spec":{"containers":[{"name":"app","env":[{"name":"X","value":"1"}],"volumeMounts":[{"name":"v","mountPath":"/v"}]}]}}}}'
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - {live: deployment/web, at: /spec/template/spec/volumes, absent: true}
  - {live: deployment/web, at: /spec/template/spec/containers/0/env/0/name, is: X}
  - quiet: true
