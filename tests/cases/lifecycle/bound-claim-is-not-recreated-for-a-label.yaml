title: A claim that may be recreated is not, when a release only labels it and its empty volumeName has since been filled
steps:
  - declare:
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {trueup.dev/recreate: "true", trueup.dev/prune: "true"}}, spec: &spec {volumeName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - kubectl: patch pvc/data --type=merge --field-manager=kube-controller-manager --patch-file=/dev/stdin
    stdin: {spec: {volumeName: pv-17}}
  - sleep: 1
  - {live: pvc/data, at: /metadata/deletionTimestamp, absent: true}
  - declare:
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {backup: daily}, annotations: {trueup.dev/recreate: "true", trueup.dev/prune: "true"}}, spec: *spec}
  - {live: pvc/data, at: /metadata/deletionTimestamp, absent: true}
  - {live: pvc/data, at: /metadata/labels/backup, is: daily}
  - {live: pvc/data, at: /spec/volumeName, is: pv-17}
  - quiet: true
