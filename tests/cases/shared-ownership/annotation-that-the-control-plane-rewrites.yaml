title: An annotation of Kubernetes' own that the control plane rewrites is left to it, and one of the user's is not
steps:
  - declare:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: conf, annotations: {pv.kubernetes.io/migrated-to: old, example.com/team: web}}
  - kubectl: patch configmap/conf --type=merge --field-manager=kube-controller-manager --patch-file=/dev/stdin
    stdin: {metadata: {annotations: {pv.kubernetes.io/migrated-to: new, example.com/team: other}}}
  - {live: configmap/conf, at: /metadata/annotations/example.com~1team, is: web}
  - {live: configmap/conf, at: /metadata/annotations/pv.kubernetes.io~1migrated-to, is: new}
  - quiet: true
