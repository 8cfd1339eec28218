title: A prune that the account may not make is reported, blocks no other, and happens after a grant
steps:
  - kubectl: |-
      create serviceaccount clerk
  - kubectl: |-
      create role most --verb=get,list,create,patch,update --resource=configmaps,secrets
  - kubectl: |-
      create role sweep --verb=delete --resource=secrets
  - kubectl: |-
      create rolebinding most --role=most --serviceaccount=$NS:clerk
  - kubectl: |-
      create rolebinding sweep --role=sweep --serviceaccount=$NS:clerk
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: stuck}}, {apiVersion: v1, kind: Secret, metadata: {name: loose}}]
    options: &as {serviceAccountName: clerk}
  - reports: {Synced: InSync}
  - {declare: [], options: *as}
  - {reports: {Synced: Forbidden}, mentions: [stuck]}
  - {live: secret/loose, absent: true}
  - kubectl: |-
      create rolebinding all --clusterrole=cluster-admin --serviceaccount=$NS:clerk
  - {live: configmap/stuck, absent: true}
  - reports: {Synced: InSync}
