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

# Follows the sources of Bundles. One fetcher is active, and the others stand by.
fetcher:
  # For the renderer too. true, false, or auto: on, unless nats.passwordsSecret or nats.externalUrl is set, which then
  # needs credentials for the fetcher.
  enabled: auto
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}
  # The URL prefixes that each namespace may follow, such as {shop: [https://git.example.com/acme]}. "*" stands for every
  # namespace. If there is no entry, there is no limit.
  allowedUrls: {}
  # POST /hook, which means "poll now", behind the Service RELEASE-hook on port 7785.
  hook:
    enabled: false
    # A Secret with the key token, which callers must present.
    tokenSecret: ""
    # The NetworkPolicy peers that may call the hook. If the list is empty, all may.
    allowFrom: []

# Runs git and kustomize for the fetcher. It has no token for the cluster, and is not on the bus.
renderer:
  # Build it from the target renderer of deploy/Dockerfile.
  image:
    # image.repository with -renderer after it, if empty.
    repository: ""
    # That of the other services, if empty.
    tag: ""
  replicas: 2
  # Each run of git, kustomize or helm may take up to 2 GiB.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 4Gi}
  # The room for copies of repositories. A pod that outgrows it is evicted.
  cacheSize: 4Gi
  # The most that one fetch may bring.
  fetchMiB: 512
  # The CIDRs that no source may be in, besides link-local and metadata addresses.
  deniedNetworks: []
  # A Secret with the key token, by which the renderer knows the fetcher. If none is named, the chart generates one, which
  # it can keep over an upgrade only when Helm talks to the cluster.
  tokenSecret: ""
  # Such as HTTPS_PROXY and NO_PROXY.
  extraEnv: []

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
# For the services, other than the renderer.
extraEnv: []
