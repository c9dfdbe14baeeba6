"""The watcher: maps changes in Kubernetes to workflow IDs and signals them. It decides nothing else."""
