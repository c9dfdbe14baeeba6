"""What a planner returns: steps to run, then a reason to look again, wait or stop.

Plans are recorded in workflow history, so they hold no secrets, and a new field needs a default.
"""

from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

Notes = dict[str, Any]
"""JSON that a run carries from pass to pass. It is lost with the run, so nothing durable belongs in it."""


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class State(StrEnum):
    """Where an object stands. Each system refines it with a reason."""

    PROGRESSING = "Progressing"
    WAITING = "Waiting"
    RETRYING = "Retrying"
    BLOCKED = "Blocked"
    INVALID = "Invalid"
    READY = "Ready"
    DELETED = "Deleted"
    PAUSED = "Paused"
    FROZEN = "Frozen"
    OBSERVING = "Observing"
    IGNORED = "Ignored"

    @property
    def is_trouble(self) -> bool:
        return self in (State.RETRYING, State.BLOCKED, State.INVALID)


class Event(Model):
    reason: str
    message: str
    warning: bool = False


class Report(Model):
    """What the object should say. A change of state or message also becomes an Event."""

    state: State
    reason: str
    message: str = ""
    # For the system's status shape. A report of a failed activity has none: the shape keeps what is there.
    fields: dict[str, Any] = Field(default_factory=dict)
    # Further Events, emitted each time this report is made.
    events: list[Event] = Field(default_factory=list)


class Step(Model):
    """An `Action` as history records it."""

    name: str
    summary: str
    args: dict[str, Any] = Field(default_factory=dict)
    writes: bool = True
    disruptive: bool = False
    attempts: int = 3
    timeout: float = 60


class Action(Model):
    """One thing to do. The subclass names the activity, and its fields are the arguments."""

    writes: ClassVar[bool] = True  # False for a check, which a dry run carries out too.
    disruptive: ClassVar[bool] = False
    attempts: ClassVar[int] = 3
    timeout: ClassVar[float] = 60

    def summary(self) -> str:
        """One line for the Temporal UI and for a dry run, starting with a verb."""
        raise NotImplementedError

    def repairs(self) -> str | None:
        """The field or blob that this sets, if a second writer could keep undoing it.

        Repeats with equal arguments count as a fight, so the arguments must change with the value wanted.
        """
        return None

    def step(self) -> Step:
        return Step(
            name=type(self).__name__,
            summary=self.summary(),
            args=self.model_dump(mode="json"),
            writes=self.writes,
            disruptive=self.disruptive,
            attempts=self.attempts,
            timeout=self.timeout,
        )


class Again(Model):
    """Observe again as soon as the steps are done."""

    kind: Literal["again"] = "again"


class Wait(Model):
    """Report, then sleep on a durable timer that a signal cuts short."""

    kind: Literal["wait"] = "wait"
    report: Report
    seconds: float = 600
    doubling_to: float | None = None  # Double `seconds`, up to this, while the reason stays the same.
    at_least: float = 0  # The part that no signal shortens, as for `Retry-After`.


class Done(Model):
    """Report and end the run. The state `Deleted` releases the finalizer."""

    kind: Literal["done"] = "done"
    report: Report


class Plan(Model):
    steps: list[Step] = Field(default_factory=list)
    during: Report | None = None  # Shown while the steps run.
    then: Annotated[Again | Wait | Done, Field(discriminator="kind")] = Again()
    ahead: list[Step] = Field(default_factory=list)  # What later passes should do. Only dry runs show it.
    notes: Notes | None = None  # Replaces the run's notes. What steps return is merged in afterwards.
    claim: bool = True  # Whether a live object gets the finalizer first.

    @property
    def changes(self) -> list[Step]:
        return [step for step in (*self.steps, *self.ahead) if step.writes]


def done(state: State, reason: str, message: str = "", *, claim: bool = True) -> Plan:
    """A plan that only reports and ends the run."""
    return Plan(then=Done(report=Report(state=state, reason=reason, message=message)), claim=claim)
