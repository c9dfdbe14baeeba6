"""What a system supplies to the lifecycle: its facts, its plan and its steps."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from clients.kube import Kube
from clients.kube.brake import Brake
from resources import keys
from resources.errors import Outdated
from resources.objects import Obj, annotations_of, finalizers_of, uid_of
from resources.plan import Done, Event, Notes, Plan, Report, State
from resources.protocol import Ref
from resources.settings import Config
from resources.system import System

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class Runtime:
    """What all the systems of one worker share."""

    kube: Kube
    config: Config
    brake: Brake


@dataclass
class Subject:
    """The object that an activity works on, freshly read."""

    ref: Ref
    obj: Obj
    now: datetime  # The workflow's clock. Use it for every decision about time.
    notes: Notes
    dry_run: bool = False  # The plan will be shown and not carried out.


# `async def step(driver, subject, action) -> Notes | None`. The annotation of `action` says which it handles.
Handler = Callable[[Any, Subject, Any], Awaitable[Notes | None]]


class Driver(ABC, Generic[Facts]):
    system: ClassVar[System]
    handlers: ClassVar[tuple[Handler, ...]]

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.kube = runtime.kube
        self.settings = runtime.config.core

    @abstractmethod
    async def observe(self, subject: Subject) -> Facts:
        """Gather facts about a live or terminating object. Any write raises. Facts never reach Temporal."""

    @abstractmethod
    def plan(self, facts: Facts) -> Plan:
        """Hand the facts to the system's pure planner."""

    async def load(self, ref: Ref) -> Obj | None:
        """The primary object."""
        return await self.kube.get(self.system.kind, ref.name, ref.namespace)

    def has_claim(self, obj: Obj) -> bool:
        """Whether a terminating object is still Perdure's to clean up after."""
        return self.system.finalizer in finalizers_of(obj)

    async def gone(self, ref: Ref) -> Plan:
        """The plan when there is no primary object. Its steps get an empty `subject.obj`."""
        return Plan(then=Done(report=Report(state=State.DELETED, reason="Deleted")))

    async def abandon(self, subject: Subject) -> Plan:
        """The plan for a terminating object that someone has told Perdure to give up on."""
        left = "; ".join(self.system.leftovers(subject.obj)) or "nothing that Perdure recorded"
        message = f"Released by the annotation {keys.ABANDON} without cleaning up. May remain: {left}."
        events = [Event(reason="Abandoned", message=message, warning=True)]
        report = Report(state=State.DELETED, reason="Abandoned", message=message, events=events)
        return Plan(then=Done(report=report))

    def extra_activities(self) -> dict[str, Sequence[Callable[..., Any]]]:
        """Further activities, by the suffix of their task queue, where "" is the system's own queue."""
        return {}

    async def close(self) -> None:
        """Close connections when the worker stops."""

    async def annotate(self, subject: Subject, annotations: dict[str, str | None]) -> None:
        """Store recovery keys on the primary object before acting on them. None removes one."""

        def change(obj: Obj) -> Obj | None:
            if uid_of(obj) != uid_of(subject.obj):
                raise Outdated(f"{self.system.title(subject.ref)} was replaced by a new object")
            present = annotations_of(obj)
            differs = any(present.get(key) != value for key, value in annotations.items())
            return {"metadata": {"annotations": annotations}} if differs else None

        metadata = subject.obj["metadata"]
        stored = await self.kube.modify(self.system.kind, metadata["name"], metadata.get("namespace"), change)
        if stored is None:
            raise Outdated(f"{self.system.title(subject.ref)} no longer exists")
        subject.obj = stored
