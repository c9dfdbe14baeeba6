# An administrator has already tagged this datacenter and cluster; Perdure only verifies.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: VSphereFailureDomain
metadata:
  name: zone-a
spec:
  region:
    type: Datacenter
    tagCategory: k8s-region
    name: region-1
  zone:
    type: ComputeCluster
    tagCategory: k8s-zone
    name: zone-a
  topology:
    datacenter: DC0
    computeCluster: DC0_C0
    datastore: LocalDS_0
    networks:
      - VM Network
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: VSphereDeploymentZone
metadata:
  name: zone-a
spec:
  server: vcenter.example.com
  failureDomain: zone-a
  placementConstraint:
    resourcePool: DC0_C0_RP1
    folder: /
