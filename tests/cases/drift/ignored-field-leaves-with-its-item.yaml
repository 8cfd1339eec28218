title: A dropped container goes although its image is ignored, and a new one gets its declared image
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}, {name: side, image: "side:1"}]}}}}]
    options: &ignore {ignore: [{kind: Deployment, paths: ["/spec/template/spec/containers/*/image"]}]}
  - kubectl: |-
      set image deployment/web side=side:2 app=web:2
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: fresh, image: "fresh:1"}, {name: app, image: "web:1"}]}}}}]
    options: *ignore
  - quiet: true
  - {live: deployment/web, at: /spec/template/spec/containers/name=side, absent: true}
  - {live: deployment/web, at: /spec/template/spec/containers/name=fresh/image, is: "fresh:1"}
  - {live: deployment/web, at: /spec/template/spec/containers/name=app/image, is: "web:2"}
  - kubectl: |-
      patch deployment/web --type=json -p '[{"op":"remove","path":"/spec/template/spec/containers/0"}]'
  - {live: deployment/web, at: /spec/template/spec/containers/name=fresh/image, is: "fresh:1"}
  - quiet: true
