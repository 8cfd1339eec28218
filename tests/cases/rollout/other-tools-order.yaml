title: PreSync and Helm hooks go first, and Argo CD's waves and Sync hooks keep their order
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: argo, annotations: {argocd.argoproj.io/hook: PreSync}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: helm, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: early, annotations: {argocd.argoproj.io/sync-wave: "-1"}}, data: {v: one}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: between, annotations: {argocd.argoproj.io/hook: Sync, argocd.argoproj.io/sync-wave: "2"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: late, annotations: {argocd.argoproj.io/sync-wave: "5"}}, data: {v: one}}
  - live: job/helm
  - live: job/argo
  - kubectl: patch job/argo --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/early, absent: true}
  - live: job/helm
  - kubectl: patch job/helm --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/early, at: /data/v, is: one}
  - live: job/between
  - {live: configmap/late, absent: true}
  - live: job/between
  - kubectl: patch job/between --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/late, at: /data/v, is: one}
  - reports: {RolledOut: Complete}
  - quiet: true
