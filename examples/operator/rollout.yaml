apiVersion: demo.trueup.dev/v1
kind: Rollout
metadata:
  name: orders
spec:
  pipeline:
    steps: [read, enrich, write]
