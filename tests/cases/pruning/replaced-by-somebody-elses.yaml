title: A dropped object that someone has replaced with their own is not deleted when pruning is turned on
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {owner: us}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: leftover}}
  - {declare: [], options: {prune: false}}
  - kubectl: delete configmap/settings
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {owner: them}}
  - declare: []
  - {live: configmap/leftover, absent: true}
  - {live: configmap/settings, at: /data/owner, is: them}
