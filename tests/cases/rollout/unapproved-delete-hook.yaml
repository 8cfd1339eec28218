title: Deleting a Bundle runs the hooks of what is in force, and not those that await approval
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: drain, annotations: {trueup.dev/hook: pre-delete}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
    options: {rollout: {approval: Manual}}
  - reports: {RolledOut: Complete}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: drain, annotations: {trueup.dev/hook: pre-delete}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:2"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
    options: {rollout: {approval: Manual}}
  - reports: {RolledOut: AwaitingApproval, Synced: Waiting}
  - kubectl: delete bundle/case --wait=false
  - {live: job/drain, at: /spec/template/spec/containers/0/image, is: "task:1"}
  - {live: configmap/conf, at: /data/v, is: one}
  - live: job/drain
  - kubectl: patch job/drain --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/conf, absent: true}
  - {live: bundle/case, absent: true}
