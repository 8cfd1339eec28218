title: A grown volume and claim keep their size when a release declares less than that, and take a larger one
steps:
  - given:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: disk.example.com, allowVolumeExpansion: true}
  - declare:
      - &volume {apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: disk-1}}}
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: &claim {storageClassName: $NS, volumeName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - kubectl: patch pvc/data --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {phase: Bound, capacity: {storage: 1Gi}}}
  - kubectl: patch pvc/data --type=merge --patch-file=/dev/stdin
    stdin: {spec: {resources: {requests: {storage: 10Gi}}}}
  - kubectl: patch pv/$NS --type=merge --field-manager=csi-resizer --patch-file=/dev/stdin
    stdin: {spec: {capacity: {storage: 10Gi}}}
  - kubectl: patch pvc/data --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {capacity: {storage: 10Gi}}}
  - declare:
      - *volume
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {<<: *claim, resources: {requests: {storage: 2000Mi}}}}
  - quiet: true
  - {live: pv/$NS, at: /spec/capacity/storage, is: 10Gi}
  - &size {live: pvc/data, at: /spec/resources/requests/storage, is: 10Gi}
  - declare:
      - *volume
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {<<: *claim, resources: {requests: {storage: 1Ti}}}}
  - {<<: *size, is: 1Ti}
