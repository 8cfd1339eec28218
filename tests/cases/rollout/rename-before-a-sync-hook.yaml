title: An object that blocks its successor is pruned although a Sync hook waits for that successor
steps:
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: old}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30079}]}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: among, annotations: {argocd.argoproj.io/hook: Sync, argocd.argoproj.io/sync-wave: "1"}}, data: {v: one}}
  - reports: {RolledOut: Complete}
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: new}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30079}]}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: among, annotations: {argocd.argoproj.io/hook: Sync, argocd.argoproj.io/sync-wave: "1"}}, data: {v: one}}
  - {live: service/old, absent: true}
  - live: service/new
  - reports: {RolledOut: Complete}
  - quiet: true
