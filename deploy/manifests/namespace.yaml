apiVersion: v1
kind: Namespace
metadata:
  name: perdure-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
