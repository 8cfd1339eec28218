title: A zero that the server does not store is defended inside a list item and after the item is reordered
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", args: [], env: [{name: A, value: ""}, {name: B, value: b}], volumeMounts: [{name: v, mountPath: /v, readOnly: false}]}], volumes: [{name: v, emptyDir: {}}]}}}}]
  - kubectl: |-
      patch deployment/web --type=json -p '[{"op":"replace","path":"/spec/template/spec/containers/0/env","value":[{"name":"B","value":"b"},{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}]},{"op":"add","path":"/spec/template/spec/containers/0/volumeMounts/0/readOnly","value":true},{"op":"add","path":"/spec/template/spec/containers/0/args","value":["x"]}]'
  - {live: deployment/web, at: /spec/template/spec/containers/0/env/0/name, is: A}
  - {live: deployment/web, at: /spec/template/spec/containers/0/args, absent: true}
  - {live: deployment/web, at: /spec/template/spec/containers/0/volumeMounts/0/readOnly, absent: true}
  - quiet: true
