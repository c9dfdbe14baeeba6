"""The side effects of DR peering, all of which are on the hub."""
