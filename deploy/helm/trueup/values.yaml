# Build the image from deploy/Dockerfile, and push it to a registry of yours.
image:
  repository: trueup
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One watcher is active, and the others stand by.
watcher:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# The differs share 16 partitions, so more than 16 are of no use.
differ:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, maxReplicas: 8, targetCPUUtilizationPercentage: 400}

applier:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 512Mi}
  autoscaling: {enabled: false, maxReplicas: 8, targetCPUUtilizationPercentage: 400}

nats:
  # The URLs of a NATS of your own, separated by commas. If it is empty, the chart runs one.
  externalUrl: ""
  # A Secret with the keys watcher, differ and applier, and cluster for more than one replica of the chart's own NATS.
  # Each password must start with a letter. If it is empty, the chart generates one, which it can keep over an upgrade
  # only when Helm talks to the cluster.
  passwordsSecret: ""
  # A Secret with ca.crt and, for the chart's own NATS, tls.crt and tls.key. It makes the services require TLS.
  tlsSecret: ""
  image: nats:2.11.9-alpine
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

log:
  level: info
  format: json

# Where to send traces. None are sent if the endpoint is empty.
otlp:
  endpoint: ""
  protocol: grpc
  sampleRatio: 1

networkPolicy:
  enabled: true

# For every pod of the chart.
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# For the three services.
extraEnv: []
