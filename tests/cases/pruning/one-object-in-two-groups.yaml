title: An object that the server offers under two groups is not pruned when the declaration moves from one to the other
steps:
  - declare:
      - apiVersion: v1
        kind: Event
        metadata: {name: opened}
        involvedObject: &about {apiVersion: v1, kind: ConfigMap, name: shop, namespace: $NS}
        <<: &same {eventTime: "2030-01-01T00:00:00.000000Z", type: Normal, reason: Opened, action: Open, reportingInstance: one}
        reportingComponent: example.com/shop
  - {live: events/opened, at: /metadata/uid, unchanged: true}
  - declare:
      - {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: opened}, regarding: *about, reportingController: example.com/shop, <<: *same}
  - quiet: true
  - {live: events/opened, at: /metadata/uid, unchanged: true}
