title: A hook does not delete another Bundle's hook of the same name
steps:
  - given:
      - apiVersion: trueup.dev/v1alpha1
        kind: Bundle
        metadata: {name: other}
        spec:
          resources:
            - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
  - live: job/migrate
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:2"}]}}}}
  - {reports: {RolledOut: Failed}, mentions: [$NS/other]}
  - {live: job/migrate, at: /spec/template/spec/containers/0/image, is: "task:1"}
