title: A map and a keyed list that leave the declaration whole keep the entries that others added
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}, annotations: {mine: a}}, spec: {containers: [{name: app, image: "web:1", env: [{name: MINE, value: a}]}]}}}}]
  - kubectl: |-
      patch deployment/web --type=json -p '[{"op":"remove","path":"/spec/template/metadata/annotations"},{"op":"remove","path":"/spec/template/spec/containers/0/env"}]'
  - {live: deployment/web, at: /spec/template/spec/containers/0/env/0/name, is: MINE}
  - kubectl: |-
      patch deployment/web --field-manager=injector -p '{"spec":{"template":{"metadata":{"annotations":{"theirs":"b"}},"spec":{"containers":[{"name":"app","env":[{"name":"THEIRS","value":"b"}]}]}}}}'
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - {live: deployment/web, at: /spec/template/metadata/annotations, is: {theirs: b}}
  - {live: deployment/web, at: /spec/template/spec/containers/0/env, is: [{name: THEIRS, value: b}]}
  - quiet: true
