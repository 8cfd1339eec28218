title: A volume declared as an empty emptyDir is put back when only its source is changed
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: work, emptyDir: {}}], containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      patch deployment/web --type=json -p '[{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"work","secret":{"secretName":"other"}}}]'
  - {live: deployment/web, at: /spec/template/spec/volumes, is: [{name: work, emptyDir: {}}]}
  - quiet: true
