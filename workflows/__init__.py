"""Deterministic code: the shared lifecycle, the dry run, and one module per system."""
