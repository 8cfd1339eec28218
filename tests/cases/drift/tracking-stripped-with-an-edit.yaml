title: An edit that also strips the annotations is repaired, and the next release still drops a field
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1", env: [{name: A, value: a}]}]}}}}]
  - kubectl: |-
      patch deployment/web --type=json -p '[{"op":"remove","path":"/metadata/annotations"},{"op":"replace","path":"/spec/template/spec/containers/0","value":{"name":"app","image":"web:0","env":[{"name":"A","value":"old"}]}}]'
  - {live: deployment/web, at: /spec/template/spec/containers/0/image, is: "web:1"}
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - {live: deployment/web, at: /spec/template/spec/containers/0/env, absent: true}
  - declare: []
  - {live: deployment/web, absent: true}
