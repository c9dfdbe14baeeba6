# Asks the peer "provider" for a namespace. The local stack holds that peer's identity Secret in
# liqo-tenant-provider; docs/reflector.md shows how to write one.
apiVersion: offloading.liqo.io/v1beta1
kind: NamespaceMap
metadata:
  name: shop
  namespace: liqo-tenant-provider
  labels:
    liqo.io/replication: "true"
    liqo.io/remoteID: provider
spec:
  desiredMapping:
    shop: shop-consumer
