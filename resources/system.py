"""What the lifecycle, the watcher, the CLI and the chart need to know about a system."""

from collections.abc import Callable
from dataclasses import dataclass, field

from resources.crds import Crd
from resources.objects import Kind, Obj, finalizers_of, name_of, namespace_of
from resources.protocol import Ref
from resources.rbac import Rule
from resources.settings import Config, Section
from resources.status import AnnotationShape, StatusShape


def _own_ref(obj: Obj) -> Ref | None:
    return Ref(name=name_of(obj), namespace=namespace_of(obj))


@dataclass(frozen=True)
class Holding:
    """The objects of one kind in one namespace that `applies` picks, and the finalizer on them."""

    kind: Kind
    namespace: str | None
    finalizer: str
    applies: Callable[[Obj], bool]


@dataclass(frozen=True, kw_only=True)
class System:
    name: str
    workflow_type: str
    kind: Kind  # The primary object: it holds the finalizer and receives status and Events.
    finalizer: str
    resync: float  # Seconds between looks at a settled object.
    namespaced: bool  # Whether the workflow's input has a namespace.
    shape: StatusShape = field(default_factory=AnnotationShape)
    aliases: tuple[str, ...] = ()  # Further names that the CLI accepts.
    label_selector: str = ""  # Which objects of `kind` are primaries at all.
    # Perdure's own annotations on the primary, whose changes wake nothing.
    bookkeeping: frozenset[str] = frozenset()
    other_workflows: tuple[str, ...] = ()  # Further workflow types, such as a sweep.
    queue_suffixes: tuple[str, ...] = ()  # Further task queues, each named after the system's own.
    sections: tuple[type[Section], ...] = ()
    crds: tuple[Crd, ...] = ()
    rules: tuple[Rule, ...] = ()

    # The workflow that an object belongs to.
    ref_of: Callable[[Obj], Ref | None] = _own_ref
    # The upstream annotation that pauses this object, if it carries one.
    paused_by: Callable[[Obj], str | None] = lambda obj: None
    # What stays behind if the object is abandoned, told from the object alone.
    leftovers: Callable[[Obj], list[str]] = lambda obj: []

    # Why the object has no password to rotate, or None if it has one.
    cannot_rotate: Callable[[Obj], str | None] = lambda obj: "only an AKSCluster has one"
    # Whether a finalizer is the far side's, and so goes too when the object is abandoned.
    is_far_finalizer: Callable[[str], bool] = lambda finalizer: False
    # Other objects that hold a finalizer on this one's account, for a release that no worker carries out.
    holdings: Callable[[Obj, Config], list[Holding]] = lambda obj, config: []

    def finalizers_after_release(self, obj: Obj, *, abandoned: bool) -> list[str]:
        return [
            each
            for each in finalizers_of(obj)
            if each != self.finalizer and not (abandoned and self.is_far_finalizer(each))
        ]

    def workflow_id(self, ref: Ref) -> str:
        return ref.workflow_id(self.workflow_type)

    def title(self, ref: Ref) -> str:
        return f"{self.workflow_type} {ref}"
