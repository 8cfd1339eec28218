# Build it from the root of the project: docker build -f deploy/Dockerfile -t trueup .
ARG BUILDER_IMAGE=rust:1.95.0-bookworm
ARG SHELL_IMAGE=debian:12.12-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p trueup -p trueup-watcher -p trueup-differ -p trueup-applier -p trueup-gateway \
 && mkdir /out \
 && cd target/release \
 && cp trueup trueup-watcher trueup-differ trueup-applier trueup-gateway /out/

# The command line with a shell, for the steps that set up docker-compose.
FROM ${SHELL_IMAGE} AS setup
COPY --from=build /out/trueup /usr/local/bin/

FROM ${RUNTIME_IMAGE} AS services
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
ENV PATH=/usr/local/bin TRUEUP_ADMIN_ADDR=0.0.0.0:8080
EXPOSE 7783 8080
CMD ["trueup", "--help"]
