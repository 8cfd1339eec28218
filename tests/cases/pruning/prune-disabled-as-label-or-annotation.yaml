title: Flux's prune disabled protects as a label and as an annotation, from pruning and from the Bundle's deletion
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: by-label, labels: {kustomize.toolkit.fluxcd.io/prune: disabled}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: by-annotation, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: enabled, annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}}}
      - &last {apiVersion: v1, kind: Secret, metadata: {name: to-the-end, labels: {kustomize.toolkit.fluxcd.io/prune: disabled}}}
  - declare: [*last]
  - {live: configmap/enabled, absent: true}
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - live: configmap/by-label
  - live: configmap/by-annotation
  - live: secret/to-the-end
