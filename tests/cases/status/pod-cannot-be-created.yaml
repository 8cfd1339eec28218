title: A StatefulSet with no pod names the quota that refuses one, but only to an account that may list pods and Events
steps:
  - kubectl: create serviceaccount apprentice
  - kubectl: create role sets --verb=* --resource=statefulsets
  - kubectl: create role look --verb=list --resource=pods,events
  - kubectl: create rolebinding sets --role=sets --serviceaccount=$NS:apprentice
  - given:
      - apiVersion: v1
        kind: Event
        metadata: {name: refusal}
        involvedObject: {kind: StatefulSet, name: store, namespace: $NS}
        type: Warning
        reason: FailedCreate
        message: "exceeded quota: compute"
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: store}
        spec:
          selector: {matchLabels: {app: store}}
          template: {metadata: {labels: {app: store}}, spec: {containers: [{name: app, image: "store:1"}]}}
    options: {serviceAccountName: apprentice}
  - kubectl: patch statefulset/store --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {observedGeneration: 1, replicas: 0}}
  - {reports: {Healthy: Progressing}, mentions: [apprentice may not list], hides: [quota]}
  - kubectl: create rolebinding look --role=look --serviceaccount=$NS:apprentice
  - {reports: {Healthy: Progressing}, mentions: ["exceeded quota: compute"]}
