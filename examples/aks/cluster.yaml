apiVersion: compute.azure.crossplane.io/v1alpha1
kind: AKSCluster
metadata:
  name: demo
spec:
  providerRef:
    name: azure-provider
  connectionSecretRef:
    name: demo-connection
  reclaimPolicy: Delete
  resourceGroupName: perdure-demo
  location: westus2
  version: "1.36"
  nodeCount: 1
  nodeVMSize: Standard_D4s_v5
  dnsNamePrefix: demo
