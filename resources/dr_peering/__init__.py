"""DR peering: pairs two storage clusters through their agents, and registers them with Ramen."""
