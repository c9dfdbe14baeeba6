"""The JSON that workflows exchange with their callers and their activities. A new field needs a default."""

from datetime import datetime
from typing import Any

from pydantic import Field

from resources.objects import Obj, generation_of, is_abandoned, is_deleting, uid_of
from resources.plan import Model, Notes, Plan, Report, State, Step


class Ref(Model):
    """A workflow's input: which object."""

    name: str = Field(min_length=1)
    namespace: str | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def workflow_id(self, workflow_type: str) -> str:
        return f"{workflow_type.lower()}/{self}"

    def as_input(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)


class Progress(Model):
    """The answer to the `progress` query."""

    state: State = State.PROGRESSING
    reason: str = "Starting"
    message: str = ""
    step: str | None = None
    awaiting: str | None = None
    since: datetime | None = None
    next_look: datetime | None = None
    last_error: str | None = None


class Outcome(Model):
    """A workflow's result."""

    state: State
    reason: str
    message: str = ""
    steps: int = 0  # How many steps of this run changed something.
    would: list[str] = Field(default_factory=list)  # What was left undone because of observe-only mode.


class Revision(Model):
    """The object as a plan saw it. Work on that plan stops when the object no longer matches."""

    uid: str
    generation: int
    deleting: bool
    abandoned: bool = False

    @classmethod
    def of(cls, obj: Obj) -> "Revision":
        abandoned = is_deleting(obj) and is_abandoned(obj)
        return cls(
            uid=uid_of(obj), generation=generation_of(obj), deleting=is_deleting(obj), abandoned=abandoned
        )


class Call(Model):
    """What every activity is told."""

    ref: Ref
    now: datetime  # The workflow's clock.
    revision: Revision | None = None  # As last observed.
    notes: Notes = Field(default_factory=dict)


class ObserveCall(Call):
    dry_run: bool = False
    proposed: list[Obj] = Field(default_factory=list)  # For a dry run: plan as if these were applied.
    delete: bool = False  # For a dry run: plan as if the object were deleted.


class Observation(Model):
    """A plan, and which bookkeeping it needs, so that a settled object costs no second activity."""

    plan: Plan
    revision: Revision | None = None
    observe_only: bool = False
    needs_finalizer: bool = False
    already_shown: bool = False  # The object says what `plan.then` reports.


class StepCall(Call):
    args: dict[str, Any] = Field(default_factory=dict)


class RecordCall(Call):
    claim: bool = False
    report: Report | None = None


class DryRunRequest(Model):
    """The input of the `DryRun` workflow."""

    type: str  # The workflow type to imitate, such as `AKSCluster`.
    name: str
    namespace: str | None = None
    proposed: list[Obj] = Field(default_factory=list)  # Whole manifests, and never a Secret.
    delete: bool = False


class Forecast(Model):
    """The result of the `DryRun` workflow."""

    state: State
    reason: str
    message: str = ""
    steps: list[Step] = Field(default_factory=list)


class Carried(Model):
    """What one run hands to the next when it continues as new."""

    progress: Progress = Progress()
    revision: Revision | None = None
    notes: Notes = Field(default_factory=dict)
    failures: int = 0
    waits: int = 0
    steps: int = 0
