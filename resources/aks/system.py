"""The registration of AKS clusters."""

from resources.aks.models import CLUSTER, FINALIZER, PROVIDER, ClusterSpec, ClusterStatus, ProviderSpec
from resources.aks.record import RECORD, leftovers
from resources.aks.settings import AKSSettings
from resources.aks.status import ClusterShape
from resources.azure.settings import AzureSettings
from resources.crds import AGE, Column, Crd
from resources.objects import SECRET, Obj, dig
from resources.rbac import READ, Rule
from resources.system import System

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = (
    Column("Ready", f"{_READY}.status"),
    Column("Status", ".status.state"),
    Column("Cluster-Name", ".status.clusterName"),
    Column("Version", ".status.version"),
    Column("Nodes", ".status.nodeCount", "integer"),
    Column("Endpoint", ".status.endpoint"),
    Column("Cluster-Class", ".spec.classRef.name", wide=True),
    Column("Location", ".spec.location"),
    Column("Reclaim-Policy", ".spec.reclaimPolicy"),
    Column("Stalled", '.status.conditions[?(@.type=="Stalled")].reason', wide=True),
    Column("Password-Expires", ".status.passwordExpires", wide=True),
    AGE,
)


def _cannot_rotate(cluster: Obj) -> str | None:
    if dig(cluster, "spec", "identity") == "ManagedIdentity":
        return "it runs as a managed identity"
    if dig(cluster, "status", "providerID") and not dig(cluster, "status", "appObjectID"):
        return "it was adopted without its identity"
    return None


SYSTEM = System(
    name="aks",
    workflow_type=CLUSTER.kind,
    kind=CLUSTER,
    finalizer=FINALIZER,
    resync=1800,
    namespaced=True,
    shape=ClusterShape(),
    aliases=("cluster", "clusters"),
    bookkeeping=frozenset({RECORD}),
    sections=(AKSSettings, AzureSettings),
    crds=(
        Crd(CLUSTER, ClusterSpec, ClusterStatus, "An Azure Kubernetes Service cluster.", _COLUMNS),
        Crd(
            PROVIDER,
            ProviderSpec,
            description="The Azure identity and subscription that clusters are made with.",
            columns=(Column("Secret", ".spec.credentialsSecretRef.name"), AGE),
            status_subresource=False,
        ),
    ),
    rules=(
        Rule(CLUSTER, ("patch",), subresource="status"),
        Rule(PROVIDER, READ),
        Rule(SECRET, (*READ, "create", "patch", "delete")),
    ),
    leftovers=leftovers,
    cannot_rotate=_cannot_rotate,
)
