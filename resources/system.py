"""What the lifecycle, the watcher, the CLI and the chart need to know about a system."""

from collections.abc import Callable
from dataclasses import dataclass, field

from resources.crds import Crd
from resources.objects import Kind, Obj, name_of, namespace_of
from resources.protocol import Ref
from resources.rbac import Rule
from resources.settings import Section
from resources.status import AnnotationShape, StatusShape


def _own_ref(obj: Obj) -> Ref | None:
    return Ref(name=name_of(obj), namespace=namespace_of(obj))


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
    sections: tuple[type[Section], ...] = ()
    crds: tuple[Crd, ...] = ()
    rules: tuple[Rule, ...] = ()

    # The workflow that an object belongs to.
    ref_of: Callable[[Obj], Ref | None] = _own_ref
    # The upstream annotation that pauses this object, if it carries one.
    paused_by: Callable[[Obj], str | None] = lambda obj: None
    # What stays behind if the object is abandoned, told from the object alone.
    leftovers: Callable[[Obj], list[str]] = lambda obj: []

    def workflow_id(self, ref: Ref) -> str:
        return ref.workflow_id(self.workflow_type)

    def title(self, ref: Ref) -> str:
        return f"{self.workflow_type} {ref}"
