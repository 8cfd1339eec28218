# trueup for development: NATS, a Kubernetes control plane with no nodes, the services and Jaeger.
# docs/guides/compose.md lists the settings.

x-build-arguments: &build-arguments
  BUILDER_IMAGE: ${BUILDER_IMAGE:-rust:1.95.0-bookworm}
  SHELL_IMAGE: ${SHELL_IMAGE:-debian:12.12-slim}
  RUNTIME_IMAGE: ${RUNTIME_IMAGE:-gcr.io/distroless/cc-debian12:nonroot}
  TOOLS_IMAGE: ${TOOLS_IMAGE:-debian:13.1-slim}
  KUSTOMIZE_IMAGE: ${KUSTOMIZE_IMAGE:-registry.k8s.io/kustomize/kustomize:v5.8.1}
  HELM_IMAGE: ${HELM_IMAGE:-alpine/helm:4.2.0}
  SOPS_IMAGE: ${SOPS_IMAGE:-ghcr.io/getsops/sops:v3.13.1}
  COSIGN_IMAGE: ${COSIGN_IMAGE:-ghcr.io/sigstore/cosign/cosign:v3.0.4}

# Each image is built by one service alone, since two builds of one tag can collide.
x-setup: &setup
  image: ${TRUEUP_SETUP_IMAGE:-trueup-setup:dev}
  pull_policy: never
  environment:
    API_PORT: ${TRUEUP_API_PORT:-6443}
  volumes:
    - ./deploy/compose:/setup:ro
    - ./examples/drift:/example:ro
    - ./.compose:/host
    - ${TRUEUP_KUBECONFIG:-./deploy/compose/no-kubeconfig}:/own-kubeconfig:ro
    - control-plane:/credentials/control-plane
    - nats:/credentials/nats
    - watcher:/credentials/watcher
    - differ:/credentials/differ
    - applier:/credentials/applier
    - gateway:/credentials/gateway
    - fetcher:/credentials/fetcher

x-telemetry: &telemetry
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
  OTEL_EXPORTER_OTLP_PROTOCOL: grpc
  RUST_LOG: ${RUST_LOG:-info}

x-environment: &environment
  <<: *telemetry
  KUBECONFIG: /credentials/kubeconfig
  TRUEUP_NATS_URL: nats://nats:4222
  TRUEUP_NATS_PASSWORD_FILE: /credentials/nats-password

x-checks: &checks {interval: 3s, timeout: 3s, retries: 40}

x-service: &service
  image: ${TRUEUP_IMAGE:-trueup:dev}
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  healthcheck: {<<: *checks, test: [CMD, trueup, probe]}
  depends_on:
    watcher: {condition: service_started}

services:
  watcher:
    <<: *service
    build: {context: ., dockerfile: deploy/Dockerfile, target: services, args: *build-arguments}
    depends_on:
      nats: {condition: service_healthy}
      install: {condition: service_completed_successfully}
    command: [trueup-watcher]
    environment: {<<: *environment, TRUEUP_NATS_USER: watcher}
    volumes: ["watcher:/credentials:ro"]
    networks: [bus, cluster]

  differ:
    <<: *service
    command: [trueup-differ]
    environment: {<<: *environment, TRUEUP_NATS_USER: differ}
    volumes: ["differ:/credentials:ro"]
    networks: [bus]

  applier:
    <<: *service
    command: [trueup-applier]
    environment: {<<: *environment, TRUEUP_NATS_USER: applier}
    volumes: ["applier:/credentials:ro"]
    networks: [bus, cluster]

  gateway:
    <<: *service
    command: [trueup-gateway]
    environment:
      <<: *environment
      TRUEUP_NATS_USER: gateway
      TRUEUP_GATEWAY_ADDR: 0.0.0.0:7783
      TRUEUP_TRACE_URL: http://127.0.0.1:${TRUEUP_JAEGER_PORT:-16686}/trace/{traceId}
    ports: ["127.0.0.1:${TRUEUP_GATEWAY_PORT:-7783}:7783"]
    volumes: ["gateway:/credentials:ro"]
    networks: [bus, cluster]

  # Here and for the renderer, a variable with no value is passed on only if it is set.
  fetcher:
    <<: *service
    command: [trueup-fetcher]
    environment:
      <<: *environment
      TRUEUP_NATS_USER: fetcher
      TRUEUP_RENDERER_URL: http://renderer:7784
      TRUEUP_RENDERER_TOKEN:
      TRUEUP_HOOK_ADDR: 0.0.0.0:7785
      TRUEUP_HOOK_TOKEN: ${TRUEUP_HOOK_TOKEN:-development}
      TRUEUP_ALLOWED_URLS:
    ports: ["127.0.0.1:${TRUEUP_HOOK_PORT:-7785}:7785"]
    volumes: ["fetcher:/credentials:ro"]
    networks: [bus, cluster, rendering]

  # It reads what repositories hold, so it has no credentials, and is on neither the bus's network nor the cluster's.
  renderer:
    <<: *service
    image: ${TRUEUP_RENDERER_IMAGE:-trueup-renderer:dev}
    build: {context: ., dockerfile: deploy/Dockerfile, target: renderer, args: *build-arguments}
    depends_on: {}
    init: true
    command: [trueup-renderer]
    environment:
      <<: *telemetry
      TRUEUP_RENDERER_ADDR: 0.0.0.0:7784
      TRUEUP_RENDERER_TOKEN:
      TRUEUP_DENIED_NETWORKS:
    tmpfs: ["/tmp:size=2g,mode=1777"]
    networks: [rendering, sources]

  credentials:
    <<: *setup
    build: {context: ., dockerfile: deploy/Dockerfile, target: setup, args: *build-arguments}
    command: [sh, /setup/credentials.sh]
    network_mode: none

  install:
    <<: *setup
    command: [sh, /setup/install.sh]
    networks: [cluster]
    depends_on:
      kubernetes: {condition: service_started}

  nats:
    image: ${NATS_IMAGE:-nats:2.11.15-alpine}
    command: [sh, -c, ". /credentials/passwords && exec nats-server --config /etc/trueup/users.conf --http_port 8222"]
    restart: unless-stopped
    volumes:
      - ./deploy/helm/trueup/files/users.conf:/etc/trueup/users.conf:ro
      - nats:/credentials:ro
    networks: [bus]
    healthcheck: {<<: *checks, test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz"]}
    depends_on:
      credentials: {condition: service_completed_successfully}

  jaeger:
    image: ${JAEGER_IMAGE:-jaegertracing/all-in-one:1.74.0}
    ports: ["127.0.0.1:${TRUEUP_JAEGER_PORT:-16686}:16686"]
    networks: [bus, rendering, viewer]
    healthcheck: {<<: *checks, test: [CMD, wget, -qO-, "http://127.0.0.1:14269/"]}

  etcd:
    image: ${ETCD_IMAGE:-registry.k8s.io/etcd:3.6.4-0}
    command: [etcd, --data-dir=/data, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
    volumes: ["etcd:/data"]
    networks: [store]
    healthcheck: {<<: *checks, test: [CMD, etcdctl, endpoint, health]}

  # Its own certificate is valid for this name. Its image has nothing to run a health check with, so `install` waits for it.
  kubernetes:
    image: ${KUBE_APISERVER_IMAGE:-registry.k8s.io/kube-apiserver:v1.34.3}
    command:
      - kube-apiserver
      - --etcd-servers=http://etcd:2379
      - --cert-dir=/credentials
      - --token-auth-file=/credentials/tokens.csv
      - --service-account-key-file=/credentials/apiserver.key
      - --service-account-signing-key-file=/credentials/apiserver.key
      - --service-account-issuer=https://kubernetes.default.svc
      - --authorization-mode=RBAC
      - --service-cluster-ip-range=10.96.0.0/16
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --enable-aggregator-routing=true
      - --allow-privileged=true
    ports: ["127.0.0.1:${TRUEUP_API_PORT:-6443}:6443"]
    volumes: ["control-plane:/credentials"]
    networks: [cluster, store]
    depends_on:
      etcd: {condition: service_healthy}
      credentials: {condition: service_completed_successfully}

  controllers:
    image: ${KUBE_CONTROLLER_MANAGER_IMAGE:-registry.k8s.io/kube-controller-manager:v1.34.3}
    command:
      - kube-controller-manager
      - --kubeconfig=/credentials/kubeconfig
      - --controllers=namespace,garbagecollector,serviceaccount,clusterrole-aggregation
      - --leader-elect=false
      - --secure-port=0
    volumes: ["control-plane:/credentials:ro"]
    networks: [cluster]
    depends_on:
      install: {condition: service_completed_successfully}

networks:
  bus: {internal: true}
  store: {internal: true}
  rendering: {internal: true}
  cluster: {}
  sources: {}
  viewer: {}

volumes:
  etcd: {}
  control-plane: {}
  nats: {}
  watcher: {}
  differ: {}
  applier: {}
  gateway: {}
  fetcher: {}
