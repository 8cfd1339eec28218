title: A Job with a time to live that is deleted before it has finished is made again
steps:
  - declare: [{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: "web:1"}]}}}}]
  - kubectl: |-
      delete job/once
  - live: job/once
  - quiet: true
