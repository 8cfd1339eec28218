title: A healthy revision whose pruning hangs runs its post hooks when its time is up, and no failure hook
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: old, finalizers: [example.com/stuck]}, data: {v: one}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {trueup.dev/hook: post-upgrade}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: alarm, annotations: {trueup.dev/hook: failure}}, data: {v: one}}
  - reports: {RolledOut: Complete}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {trueup.dev/hook: post-upgrade}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: alarm, annotations: {trueup.dev/hook: failure}}, data: {v: one}}
    options: {rollout: {timeout: 6s}}
  - live: job/check
  - kubectl: patch job/check --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - reports: {RolledOut: Complete}
  - {live: configmap/alarm, absent: true}
  - kubectl: patch configmap/old --type=merge -p '{"metadata":{"finalizers":null}}'
  - quiet: true
