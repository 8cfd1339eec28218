title: An object keeps its old declaration while a lower wave is not healthy
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, annotations: {trueup.dev/wave: "1"}}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {v: one}}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/wave: "0"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, annotations: {trueup.dev/wave: "1"}}, data: {v: two}}
  - reports: {Synced: Waiting}
  - kubectl: patch configmap/conf --type=merge --patch-file=/dev/stdin
    stdin: {data: {v: edited}}
  - {live: configmap/conf, at: /data/v, is: one}
  - kubectl: patch configmap/old --type=merge --patch-file=/dev/stdin
    stdin: {data: {v: edited}}
  - {live: configmap/old, at: /data/v, is: one}
  - kubectl: delete configmap/conf --wait=false
  - {live: configmap/conf, at: /data/v, is: one}
  - live: job/migrate
  - kubectl: patch job/migrate --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/conf, at: /data/v, is: two}
  - {live: configmap/old, absent: true}
  - quiet: true
