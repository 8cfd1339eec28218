title: Post hooks run once the rest is healthy, also the post-install hook of an overtaken installation
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {trueup.dev/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: starting}}
    options: {health: [{kind: ConfigMap, healthy: "self.data.v == 'up'"}]}
  - {live: configmap/conf, at: /data/v, is: starting}
  - reports: {Synced: Waiting, RolledOut: Progressing}
  - {live: job/seed, absent: true}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {trueup.dev/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: up}}
    options: {health: [{kind: ConfigMap, healthy: "self.data.v == 'up'"}]}
  - live: job/seed
  - kubectl: patch job/seed --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - reports: {RolledOut: Complete}
  - quiet: true
