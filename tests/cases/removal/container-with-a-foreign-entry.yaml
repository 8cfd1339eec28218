title: A dropped container goes although someone else added an env entry to it
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}, {name: side, image: "side:1"}]}}}}]
  - kubectl: |-
      set env deployment/web -c side EXTRA=1 --field-manager=injector
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - {live: deployment/web, at: /spec/template/spec/containers/name=side, absent: true}
  - quiet: true
