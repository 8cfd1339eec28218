title: A Job marked for recreation is replaced when its template changes, and a claim that may not be deleted is not
steps:
  - declare:
      - &job {apiVersion: batch/v1, kind: Job, metadata: {name: once, annotations: {trueup.dev/recreate: "true"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "web:1"}]}}}}
      - &claim {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, annotations: {trueup.dev/recreate: "true"}}, spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - declare:
      - {<<: *job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "web:2"}]}}}}
      - {<<: *claim, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - {live: job/once, at: /spec/template/spec/containers/0/image, is: "web:2"}
  - {reports: {Synced: Immutable}, mentions: [disk]}
  - {live: pvc/disk, at: /metadata/deletionTimestamp, absent: true}
