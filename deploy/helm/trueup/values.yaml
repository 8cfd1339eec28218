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

# The gRPC API and the web page, behind a Service on port 7783.
gateway:
  # true, false, or auto: on, unless nats.passwordsSecret or nats.credsSecret is set, which then needs a key for it.
  enabled: auto
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}
  # A Secret with tls.crt and tls.key. Callers send their tokens, so set this unless a mesh or proxy encrypts for it.
  tlsSecret: ""
  # Where the page links to for a trace, such as https://jaeger.example.com/trace/{traceId}
  traceUrl: ""
  # The NetworkPolicy peers that may call the gateway. If the list is empty, all may.
  allowFrom: []

nats:
  # The URLs of a NATS of your own, separated by commas. If it is empty, the chart runs one.
  externalUrl: ""
  # A Secret with the keys watcher, differ and applier, and cluster for more than one replica of the chart's own NATS.
  # That NATS cannot read a password with an apostrophe, and needs letters and digits for cluster. If no Secret is named,
  # the chart generates one, which it can keep over an upgrade only when Helm talks to the cluster.
  passwordsSecret: ""
  # For a NATS of your own, in the place of passwords: a Secret with watcher.creds, differ.creds and applier.creds.
  credsSecret: ""
  # For a NATS of your own: a Secret with the client's tls.crt and tls.key. {service} stands for the service's name.
  clientCertSecret: ""
  # A Secret with ca.crt and, for the chart's own NATS, tls.crt and tls.key. It makes the services require TLS.
  tlsSecret: ""
  # With an Alpine image, a renewed certificate is loaded by itself. Any other needs a restart for that.
  image: nats:2.11.15-alpine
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

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

networkPolicy:
  enabled: true

# For every pod of the chart. With auto, the platform chooses the user and group, as OpenShift does.
runAsUser: 65532
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# For the services.
extraEnv: []
