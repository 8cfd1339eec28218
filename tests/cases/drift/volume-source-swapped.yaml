title: A DaemonSet's volume source and probe handler that are swapped by hand are swapped back
steps:
  - declare: [{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: work, emptyDir: {}}], containers: [{name: app, image: "web:1", volumeMounts: [{name: work, mountPath: /work}], livenessProbe: {httpGet: {port: 80}}}]}}}}]
  - kubectl: |-
      patch daemonset/web --type=json -p '[{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"work","configMap":{"name":"other"}}},{"op":"replace","path":"/spec/template/spec/containers/0/livenessProbe","value":{"exec":{"command":["true"]}}}]'
  - {live: daemonset/web, at: /spec/template/spec/volumes, is: [{name: work, emptyDir: {}}]}
  - {live: daemonset/web, at: /spec/template/spec/containers/0/livenessProbe/exec, absent: true}
  - quiet: true
