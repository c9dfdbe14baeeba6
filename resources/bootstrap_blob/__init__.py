"""Bootstrap blobs: names, rules and planning, without I/O."""
