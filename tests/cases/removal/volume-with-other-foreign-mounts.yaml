title: Dropping a volume removes only the foreign mount of that volume, not another mount that the same controller added
steps:
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: v, emptyDir: {}}], containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      patch deployment/web --field-manager=injector -p '{"spec":{"template":{"spec":{"volumes":[{"name":"w","emptyDir":{}}],"containers":[{"name":"app","volumeMounts":[{"name":"w","mountPath":"/w"},{"name":"v","mountPath":"/v"}]}]}}}}'
  - declare: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}]
  - {live: deployment/web, at: /spec/template/spec/volumes, is: [{name: w, emptyDir: {}}]}
  - {live: deployment/web, at: /spec/template/spec/containers/0/volumeMounts, is: [{name: w, mountPath: /w}]}
