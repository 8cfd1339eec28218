apiVersion: demo.trueup.dev/v1
kind: Quorum
metadata:
  name: ledger
spec:
  members: 3
