apiVersion: demo.trueup.dev/v1
kind: Site
metadata:
  name: harbour
spec:
  provider: acme
  providerConfig:
    network: {cidr: 192.0.2.0/24}
    zones: [a, b]
