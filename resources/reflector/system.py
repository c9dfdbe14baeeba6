"""The reflector as the rest of Perdure sees it."""

from resources.crds import Crd
from resources.objects import SECRET, Obj, labels_of, namespace_of
from resources.protocol import Ref
from resources.rbac import READ, Rule
from resources.reflector import identity, names
from resources.reflector.plan import leftovers
from resources.reflector.protocol import QUEUE_SUFFIX
from resources.reflector.settings import ReflectorSettings
from resources.settings import Config
from resources.system import Holding, System


def _ref_of(secret: Obj) -> Ref | None:
    peer = identity.named_peer(secret) or identity.held_for(secret)
    return Ref(name=peer) if peer else None


def _holdings(secret: Obj, config: Config) -> list[Holding]:
    peers = {identity.named_peer(secret), identity.held_for(secret)} - {None}

    def is_addressed(obj: Obj) -> bool:
        return labels_of(obj).get(names.DESTINATION) in peers

    return [
        Holding(each.kind, namespace_of(secret), names.OBJECT_FINALIZER, is_addressed)
        for each in config.section(ReflectorSettings).registered()
    ]


SYSTEM = System(
    name="reflector",
    workflow_type="Reflector",
    kind=SECRET,
    finalizer=names.SECRET_FINALIZER,
    resync=600,  # The run stays open. This only bounds how long a terminated one stays down.
    namespaced=False,
    aliases=("peer", "peers"),
    label_selector=names.IDENTITIES,
    bookkeeping=frozenset({names.INCUMBENT}),
    queue_suffixes=(QUEUE_SUFFIX,),
    sections=(ReflectorSettings,),
    crds=tuple(Crd(kind, foreign=True) for kind in (*names.BUILT_IN, names.FOREIGN_CLUSTER)),
    rules=(
        *(Rule(kind, (*READ, "patch")) for kind in names.BUILT_IN),
        *(Rule(kind, ("update",), subresource="status") for kind in names.BUILT_IN),
        Rule(names.FOREIGN_CLUSTER, ("list", "watch")),
    ),
    ref_of=_ref_of,
    leftovers=leftovers,
    holdings=_holdings,
)
