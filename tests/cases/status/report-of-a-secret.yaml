title: A report of a Secret is refused, and shows nothing of it
steps:
  - declare: [{apiVersion: v1, kind: Secret, metadata: {name: login}, type: example.com/telltale, stringData: {word: hush}}]
    options: {report: [{kind: secret, values: {word: self.data.word, sort: self.type}}]}
  - {reports: {Synced: Invalid}, mentions: [report, Secret], hides: [aHVzaA, telltale]}
