"""The registration of bootstrap blobs."""

from contextlib import suppress

from resources.azure.settings import AzureSettings
from resources.bootstrap_blob import locations
from resources.bootstrap_blob.names import (
    FINALIZER,
    LOCATIONS,
    MACHINE_POOL,
    POOL,
    SPARK,
    UNCONFIRMED,
    Address,
    blob_prefix,
    blob_title,
)
from resources.bootstrap_blob.plan import RESYNC
from resources.bootstrap_blob.settings import BlobSettings
from resources.crds import Crd
from resources.errors import Blocked
from resources.objects import SECRET, Obj, annotations_of, name_of
from resources.rbac import READ, Rule
from resources.system import System

PAUSED = "cluster.x-k8s.io/paused"
PAUSED_BY_OPERATORKIT = "operatorkit.giantswarm.io/paused"


def _paused_by(pool: Obj) -> str | None:
    annotations = annotations_of(pool)
    if PAUSED in annotations:
        return PAUSED
    return PAUSED_BY_OPERATORKIT if annotations.get(PAUSED_BY_OPERATORKIT) == "true" else None


def _leftovers(pool: Obj) -> list[str]:
    clusters = {address.cluster} if (address := Address.if_valid(pool)) else set()
    with suppress(Blocked):
        clusters |= {each.cluster for each in locations.recorded(pool)}
    return [blob_title(each, blob_prefix(each, name_of(pool)) + "<version>") for each in sorted(clusters)]


SYSTEM = System(
    name="bootstrap_blob",
    workflow_type="BootstrapBlob",
    kind=POOL,
    finalizer=FINALIZER,
    resync=RESYNC,
    namespaced=True,
    aliases=("blob", "blobs", "pool", "pools"),
    bookkeeping=frozenset({LOCATIONS, UNCONFIRMED}),
    sections=(BlobSettings, AzureSettings),
    crds=tuple(Crd(kind, foreign=True) for kind in (POOL, MACHINE_POOL, SPARK)),
    rules=tuple(Rule(kind, READ) for kind in (MACHINE_POOL, SPARK, SECRET)),
    paused_by=_paused_by,
    leftovers=_leftovers,
)
