"""The reflector's driver, and the long-running activity that replicates objects."""
