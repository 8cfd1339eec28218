title: A DaemonSet's old pull secret, mounted Secret and init container settings stay until every node has the new pod
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: pull-a}}
      - {apiVersion: v1, kind: Secret, metadata: {name: tls-a}}
      - {apiVersion: v1, kind: Secret, metadata: {name: setup-a}}
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: agent}
        spec:
          selector: {matchLabels: {app: agent}}
          template:
            metadata: {labels: {app: agent}}
            spec:
              imagePullSecrets: [{name: pull-a}]
              volumes: [{name: tls, secret: {secretName: tls-a}}]
              initContainers: [{name: setup, image: "setup:1", envFrom: [{secretRef: {name: setup-a}}]}]
              containers: [{name: app, image: "agent:1"}]
  - kubectl: patch daemonset/agent --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2, numberAvailable: 2, numberMisscheduled: 0}}
  - reports: {Healthy: Healthy}
  - declare:
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: agent}
        spec:
          selector: {matchLabels: {app: agent}}
          template:
            metadata: {labels: {app: agent}}
            spec:
              containers: [{name: app, image: "agent:2"}]
  - kubectl: patch daemonset/agent --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 2, updatedNumberScheduled: 1}}
  - sleep: 1
  - live: secret/pull-a
  - live: secret/tls-a
  - live: secret/setup-a
  - kubectl: patch daemonset/agent --type=merge --subresource=status --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2, numberAvailable: 2, numberMisscheduled: 0}}
  - {live: secret/pull-a, absent: true}
  - {live: secret/tls-a, absent: true}
  - {live: secret/setup-a, absent: true}
