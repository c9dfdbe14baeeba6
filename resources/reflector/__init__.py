"""Reflectors: copy custom resources to a peer cluster, and bring their status back."""
