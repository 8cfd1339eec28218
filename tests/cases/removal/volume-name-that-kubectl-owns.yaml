title: With manualAdditions Remove, an adopted claim keeps the volumeName that only kubectl owns, and still takes a release
steps:
  - kubectl: apply -f -
    stdin: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: pv-17, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - declare: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: &spec {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
    options: &options {manualAdditions: Remove}
  - quiet: true
  - declare: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {backup: daily}}, spec: *spec}]
    options: *options
  - {live: pvc/data, at: /metadata/labels/backup, is: daily}
  - {live: pvc/data, at: /spec/volumeName, is: pv-17}
  - quiet: true
