title: A dropped Deployment and its ConfigMap go at once when nothing came in their place, although another is unhealthy
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: old}
        spec:
          selector: {matchLabels: {app: old}}
          template: {metadata: {labels: {app: old}}, spec: {containers: [{name: app, image: "old:1", envFrom: [{configMapRef: {name: conf}}]}]}}
  - kubectl: patch bundle/case --type=json --patch-file=/dev/stdin
    stdin:
      - op: add
        path: /spec/resources/-
        value: &other
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: other}
          spec:
            selector: {matchLabels: {app: other}}
            template: {metadata: {labels: {app: other}}, spec: {containers: [{name: app, image: "other:1"}]}}
  - live: deployment/other
  - quiet: true
  - declare: [*other]
  - {live: deployment/old, absent: true}
  - {live: configmap/conf, absent: true}
