apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: git}
spec: {url: "https://git.test/a", interval: 1m, ref: {semver: 1.x}, verify: {secretRef: {name: keys}}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web}
spec:
  sourceRef: {kind: GitRepository, name: git}
  path: ./apps
  prune: true
  dependsOn: [{name: base}]
  commonMetadata: {labels: {a: b}}
  postBuild: {substitute: {A: b}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chart: {spec: {chart: web, valuesFiles: [a.yaml], sourceRef: {kind: GitRepository, name: git}}}
  values: {a: 1}
  install: {createNamespace: true}
  driftDetection: {ignore: [{paths: [/spec], target: {kind: Job}}]}
