"""Lets a dry run read the cluster as it would stand after `kubectl apply`."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from resources.objects import (
    Kind,
    Obj,
    annotations_of,
    dig,
    digest,
    generation_of,
    labels_of,
    name_of,
    namespace_of,
    timestamp,
)
from resources.selectors import Selector

_proposed: ContextVar[tuple[Obj, ...]] = ContextVar("proposed", default=())


@contextmanager
def proposing(manifests: list[Obj], now: datetime) -> Iterator[None]:
    def as_new(manifest: Obj) -> Obj:
        # The UID stays the same over the passes of one dry run, as a real one would.
        uid = uuid.uuid5(uuid.NAMESPACE_OID, digest(manifest.get("kind"), manifest["metadata"]))
        new = {"creationTimestamp": timestamp(now), "resourceVersion": "0", "uid": str(uid)}
        return {**manifest, "metadata": manifest["metadata"] | new}

    token = _proposed.set(tuple(map(as_new, manifests)))
    try:
        yield
    finally:
        _proposed.reset(token)


def as_proposed(
    kind: Kind, live: list[Obj], namespace: str | None, *, labels: str = "", fields: str = ""
) -> list[Obj]:
    """`live`, the answer to a read, with the proposed objects that the same read would have found."""
    manifests = [
        each
        for each in _proposed.get()
        if (each.get("apiVersion"), each.get("kind")) == (kind.api_version, kind.kind)
        and (not kind.namespaced or namespace in (None, namespace_of(each)))
    ]
    if not manifests:
        return live
    found = {(namespace_of(each), name_of(each)): each for each in live}
    for manifest in manifests:
        key = (namespace_of(manifest), name_of(manifest))
        applied = _applied(found.pop(key, None), manifest)
        terms = (term.partition("=") for term in fields.split(",") if term)
        selected = all(dig(applied, *path.split(".")) == value for path, _, value in terms)
        if selected and Selector.parse(labels).matches(labels_of(applied)):
            found[key] = applied
    return list(found.values())


def _applied(live: Obj | None, manifest: Obj) -> Obj:
    base = live or {"metadata": {}}
    metadata = {
        **manifest["metadata"],
        **base["metadata"],
        "labels": labels_of(base) | labels_of(manifest),
        "annotations": annotations_of(base) | annotations_of(manifest),
        "generation": generation_of(base) + (base.get("spec") != manifest.get("spec")),
    }
    return {**manifest, "metadata": metadata, "status": base.get("status") or {}}
