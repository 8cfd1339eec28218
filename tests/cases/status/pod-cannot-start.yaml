title: An unhealthy Deployment names its pod, container and reason, follows them, and forgets them when it is well
steps:
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          progressDeadlineSeconds: 2147483647
          selector: {matchLabels: {app: web}, matchExpressions: [{key: track, operator: NotIn, values: [canary]}]}
          template: {metadata: {labels: {app: web}}, spec: &pod {containers: [{name: app, image: "web:nope"}]}}
  - given:
      - {apiVersion: v1, kind: Pod, metadata: {name: web-new, labels: {app: web}}, spec: *pod}
      - {apiVersion: v1, kind: Pod, metadata: {name: web-canary, labels: {app: web, track: canary}}, spec: *pod}
  - kubectl: patch pod/web-canary --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: &crashing
      status:
        containerStatuses:
          - {name: app, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3, message: its-log}}}
  - kubectl: &report patch deployment/web --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, unavailableReplicas: 1}}
  - kubectl: &kubelet patch pod/web-new --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff, message: no such image}}}]}}
  - reports: {Healthy: Progressing}
    mentions: [pod web-new, container app, ImagePullBackOff, no such image]
    hides: [terminating, web-canary]
  - quiet: true
  - kubectl: *kubelet
    stdin: *crashing
  - {reports: {}, mentions: [CrashLoopBackOff, exited with 3], hides: [ImagePullBackOff, its-log]}
  - kubectl: *report
    stdin: {status: {replicas: 1, unavailableReplicas: 0, conditions: [{type: Available, status: "True"}]}}
  - {reports: {Healthy: Healthy}, hides: [web-new]}
