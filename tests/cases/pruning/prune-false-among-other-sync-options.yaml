title: Argo CD's Prune=false protects wherever it stands in the list of options, and other options protect nothing
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: first, annotations: {argocd.argoproj.io/sync-options: "Prune=false,Validate=false"}}}
      - {apiVersion: v1, kind: Secret, metadata: {name: last, annotations: {argocd.argoproj.io/sync-options: "ServerSideApply=true, Prune=false"}}}
      - {apiVersion: v1, kind: Secret, metadata: {name: other, annotations: {argocd.argoproj.io/sync-options: "PruneLast=false,Validate=false"}}}
  - quiet: true
  - declare: []
  - {live: secret/other, absent: true}
  - live: secret/first
  - live: secret/last
  - reports: {Synced: InSync}
