"""vSphere deployment zones: the resources, how their names resolve in vCenter, and what a pass does."""
