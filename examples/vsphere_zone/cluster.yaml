# Zones on this server are checked with this cluster's account. The local stack creates the Secret, and
# connects vcenter.example.com to its simulator.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: VSphereCluster
metadata:
  name: workloads
  namespace: default
spec:
  server: vcenter.example.com
  identityRef:
    kind: Secret
    name: vcenter-account
