title: An adopted StatefulSet loses its dropped probe, port and update strategy in one rollout, with the defaults that its creator owned
steps:
  - given: [&set {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: c, configMap: {name: c}}], containers: [{name: app, image: "web:1", ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}}, securityContext: {runAsUser: 5}}]}}}}]
  - declare: [*set]
  - {live: statefulset/web, at: /metadata/generation, is: 1}
  - declare: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, updateStrategy: {type: OnDelete}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: c, secret: {secretName: c}}], containers: [{name: app, image: "web:1"}]}}}}]
  - quiet: true
  - {live: statefulset/web, at: /spec/template/spec/containers/0/readinessProbe, absent: true}
  - {live: statefulset/web, at: /spec/template/spec/containers/0/ports, absent: true}
  - {live: statefulset/web, at: /spec/template/spec/containers/0/securityContext, absent: true}
  - {live: statefulset/web, at: /spec/updateStrategy, is: {type: OnDelete}}
  - {live: statefulset/web, at: /metadata/generation, is: 2}
