"""One object's life in each system: what its user does, and what the servers must hold as a result."""

from importlib import import_module


def life_of(system):
    return import_module(f"tests.chaos.lives.{system}").LIFE
