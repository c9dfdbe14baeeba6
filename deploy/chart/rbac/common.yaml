# Written by `make generate`. Do not edit.
watcher:
  ClusterRole: []
  Role:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [perdure-freeze]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
worker:
  ClusterRole:
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  Role:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [perdure-freeze]
    verbs: [get, list, watch]
