title: An autoscaler's reference yields the StatefulSet that it names, and not a Deployment of the same name
steps:
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: queue}
        spec:
          replicas: 2
          selector: {matchLabels: {app: queue}}
          template:
            metadata: {labels: {app: queue}}
            spec:
              containers: [{name: app, image: "queue:1"}]
      - &namesake
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: queue}
        spec:
          replicas: 2
          selector: {matchLabels: {app: front}}
          template:
            metadata: {labels: {app: front}}
            spec:
              containers: [{name: app, image: "front:1"}]
      - &scaler {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: queue}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: queue}}}
  - kubectl: patch statefulset/queue --type=merge --field-manager=idler --subresource=scale --patch-file=/dev/stdin
    stdin: {spec: {replicas: 0}}
  - kubectl: patch deployment/queue --type=merge --field-manager=idler --subresource=scale --patch-file=/dev/stdin
    stdin: {spec: {replicas: 0}}
  - {live: deployment/queue, at: /spec/replicas, is: 2}
  - &zero {live: statefulset/queue, at: /spec/replicas, is: 0}
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: queue}
        spec:
          replicas: 2
          selector: {matchLabels: {app: queue}}
          template:
            metadata: {labels: {app: queue}}
            spec:
              containers: [{name: app, image: "queue:2"}]
      - *namesake
      - *scaler
  - {live: statefulset/queue, at: /spec/template/spec/containers/0/image, is: "queue:2"}
  - *zero
