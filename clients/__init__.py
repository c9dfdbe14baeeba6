"""Connections to Kubernetes, Temporal, Azure and vCenter, and the sorting of their errors."""
