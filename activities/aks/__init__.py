"""The side effects of an AKS cluster's life."""
