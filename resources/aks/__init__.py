"""AKS clusters: their models, their marks of ownership, and the pure planner."""
