title: A post-install hook that has failed is run by the revision that fixes it, and by no later one
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
  - live: job/seed
  - kubectl: patch job/seed --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", failed: 1, conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded}, {type: Failed, status: "True", reason: BackoffLimitExceeded}]}}
  - reports: {RolledOut: Failed}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:2"}]}}}}
  - {live: job/seed, at: /spec/template/spec/containers/0/image, is: "task:2"}
  - kubectl: patch job/seed --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - reports: {RolledOut: Complete}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {helm.sh/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:3"}]}}}}
  - reports: {RolledOut: Complete}
  - {live: job/seed, at: /spec/template/spec/containers/0/image, is: "task:2"}
