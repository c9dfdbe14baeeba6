"""Connections to peer clusters."""
