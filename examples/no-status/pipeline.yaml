apiVersion: demo.trueup.dev/v1
kind: Pipeline
metadata:
  name: orders
spec:
  steps: [read, enrich, write]
