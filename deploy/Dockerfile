# Build it from the root of the project: docker build -f deploy/Dockerfile -t trueup .
# The renderer has an image of its own: docker build -f deploy/Dockerfile --target renderer -t trueup-renderer .
ARG BUILDER_IMAGE=rust:1.95.0-bookworm
ARG SHELL_IMAGE=debian:12.12-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot
ARG TOOLS_IMAGE=debian:13.1-slim
ARG KUSTOMIZE_IMAGE=registry.k8s.io/kustomize/kustomize:v5.8.1
ARG HELM_IMAGE=alpine/helm:4.2.0
ARG SOPS_IMAGE=ghcr.io/getsops/sops:v3.13.1
ARG COSIGN_IMAGE=ghcr.io/sigstore/cosign/cosign:v3.0.4

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p trueup -p trueup-watcher -p trueup-differ -p trueup-applier -p trueup-gateway \
      -p trueup-fetcher -p trueup-renderer \
 && mkdir /out \
 && cd target/release \
 && cp trueup trueup-watcher trueup-differ trueup-applier trueup-gateway trueup-fetcher /out/ \
 && cp trueup-renderer /

# The command line with a shell, for the steps that set up docker-compose.
FROM ${SHELL_IMAGE} AS setup
COPY --from=build /out/trueup /usr/local/bin/

FROM ${KUSTOMIZE_IMAGE} AS kustomize
FROM ${HELM_IMAGE} AS helm
FROM ${SOPS_IMAGE} AS sops
FROM ${COSIGN_IMAGE} AS cosign

FROM ${TOOLS_IMAGE} AS renderer
# ssh refuses to run as a user who has no entry in /etc/passwd.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git gpg openssh-client \
 && rm -rf /var/lib/apt/lists \
 && echo 'trueup:x:65532:65532::/nonexistent:/bin/sh' >>/etc/passwd
COPY --from=kustomize /app/kustomize /usr/local/bin/
COPY --from=helm /usr/bin/helm /usr/local/bin/
COPY --from=sops /usr/local/bin/sops /usr/local/bin/
COPY --from=cosign /ko-app/cosign /usr/local/bin/
# The command line is there for `trueup probe`.
COPY --from=build /out/trueup /trueup-renderer /usr/local/bin/
USER 65532:65532
ENV PATH=/usr/local/bin:/usr/bin:/bin TRUEUP_ADMIN_ADDR=0.0.0.0:8080
EXPOSE 7784 8080
CMD ["trueup-renderer"]

FROM ${RUNTIME_IMAGE} AS services
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
ENV PATH=/usr/local/bin TRUEUP_ADMIN_ADDR=0.0.0.0:8080
EXPOSE 7783 7785 8080
CMD ["trueup", "--help"]
