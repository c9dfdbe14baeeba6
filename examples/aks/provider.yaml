# The local stack seeds the Secret. For a real subscription:
#   az ad sp create-for-rbac --sdk-auth --role Contributor --scopes <resource group id> > credentials.json
#   kubectl create secret generic azure-provider-creds --from-file=credentials=credentials.json
apiVersion: azure.crossplane.io/v1alpha1
kind: Provider
metadata:
  name: azure-provider
spec:
  credentialsSecretRef:
    name: azure-provider-creds
    key: credentials
