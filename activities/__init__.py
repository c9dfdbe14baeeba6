"""Side effects: what the lifecycle does for every system, and one package per system."""
