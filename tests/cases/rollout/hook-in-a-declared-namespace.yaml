title: A Namespace that a pre-install hook needs is created before it
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: first, namespace: $NS-new, annotations: {helm.sh/hook: pre-install}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - reports: {RolledOut: Complete}
  - kubectl: get configmap first -n $NS-new
  - quiet: true
