title: The repair of a scale to zero says why it names no manager
steps:
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 2
          selector: {matchLabels: {app: web}}
          template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}
  - kubectl: scale deployment/web --replicas=0
  - {live: deployment/web, at: /spec/replicas, is: 2}
  - {reports: {Synced: InSync}, mentions: [scaling to zero, records no manager]}
