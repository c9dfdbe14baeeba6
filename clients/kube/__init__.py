"""Kubernetes: requests, list-and-watch, and the sorting of errors."""

from clients.kube.api import Kube
from clients.kube.connection import Connection, hub_connection
from clients.kube.errors import ApiError, Conflict, NotFound, Refused, Unavailable, Unreachable
from clients.kube.informer import Informer, Key, Source

__all__ = [
    "ApiError",
    "Conflict",
    "Connection",
    "Informer",
    "Key",
    "Kube",
    "NotFound",
    "Refused",
    "Source",
    "Unavailable",
    "Unreachable",
    "hub_connection",
]
