# All five systems, for those without Helm. docs/deployment.md shows how to set the image and Temporal's address.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - perdure.yaml
