title: A changed post-install Job neither runs again nor blocks an upgrade
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - {live: configmap/conf, at: /data/v, is: one}
  - {reports: {Synced: Waiting, Ready: Waiting}, mentions: [post-install]}
  - live: job/check
  - kubectl: patch job/check --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - reports: {Ready: Ready}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:2"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
  - {live: configmap/conf, at: /data/v, is: two}
  - reports: {RolledOut: Complete, Ready: Ready}
  - {live: job/check, at: /spec/template/spec/containers/0/image, is: "task:1"}
  - quiet: true
