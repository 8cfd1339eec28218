title: A delete policy spares a protected hook, and an object that is no hook
steps:
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {v: precious}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded, helm.sh/resource-policy: keep}}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "1"}}, data: {v: hook}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - {reports: {RolledOut: Failed}, mentions: [is no hook]}
  - {live: configmap/kept, at: /data/v, is: one}
  - {live: configmap/theirs, at: /data/v, is: precious}
  - {live: configmap/conf, absent: true}
