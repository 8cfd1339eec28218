title: A headless Service that is to get an address is recreated when that is asked for, and one that drops a fixed address is not
steps:
  - declare:
      - {apiVersion: v1, kind: Service, metadata: &db {name: db, annotations: &recreate {trueup.dev/recreate: "true"}}, spec: {clusterIP: None, ports: [{port: 5432}]}}
      - {apiVersion: v1, kind: Service, metadata: &web {name: web, annotations: *recreate}, spec: {clusterIP: "", ports: [{port: 80}]}}
  - &same {live: service/web, at: /metadata/uid, unchanged: true}
  - declare:
      - {apiVersion: v1, kind: Service, metadata: *db, spec: {ports: [{port: 5432}]}}
      - {apiVersion: v1, kind: Service, metadata: *web, spec: {ports: [{port: 80}]}}
  - quiet: true
  - kubectl: get service/db -o go-template --template '{{if eq .spec.clusterIP "None"}}{{index . 0}}{{end}}'
  - *same
