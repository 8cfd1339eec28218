title: A StatefulSet and its Secret that carry Argo CD's Delete=false outlive the Bundle
steps:
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db, annotations: {argocd.argoproj.io/sync-options: Delete=false}}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1"}]
      - {apiVersion: v1, kind: Secret, metadata: {name: db-login, annotations: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}}, stringData: {user: db}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: scratch}}
  - quiet: true
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - {live: configmap/scratch, absent: true}
  - {live: statefulset/db, at: /metadata/deletionTimestamp, absent: true}
  - {live: secret/db-login, at: /data/user, is: ZGI=}
