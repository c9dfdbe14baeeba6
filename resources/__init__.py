"""Models, names, validation and pure planning. Nothing here does I/O."""
