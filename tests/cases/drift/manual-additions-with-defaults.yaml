title: With manualAdditions Remove, a container and a volume that kubectl added to an adopted CronJob go, and the defaults cause no fight
steps:
  - kubectl: apply -f -
    stdin: &cron {apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {schedule: "0 1 * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "web:1"}]}}}}}}
  - {declare: [*cron], options: {manualAdditions: Remove}}
  - quiet: true
  - kubectl: |-
      patch cronjob/web -p '{"spec":{"suspend":true,"jobTemplate":{"spec":{"template":{"spec":{"volumes":[{"name":"v","emptyDir":{}}],"containers":[{"name":"debug","image":"sh","volumeMounts":[{"name":"v","mountPath":"/v"}]}]}}}}}}'
  - {live: cronjob/web, at: /spec/jobTemplate/spec/template/spec/containers/name=debug, absent: true}
  - {live: cronjob/web, at: /spec/jobTemplate/spec/template/spec/volumes, absent: true}
  - {live: cronjob/web, at: /spec/suspend, is: false}
  - kubectl: |-
      patch cronjob/web -p '{"spec":{"suspend":true}}'
  - {live: cronjob/web, at: /spec/suspend, is: false}
  - quiet: true
