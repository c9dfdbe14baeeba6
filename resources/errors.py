"""The three kinds of error, which decide what the lifecycle does next.

Messages are shown to people in status and Events: name the object, the cause and the remedy, and never a
secret's value.
"""

from typing import ClassVar, Literal

FaultKind = Literal["Passing", "Blocked", "Invalid"]


class Fault(Exception):
    """A failure that Perdure understands. Raise one of the three subclasses."""

    kind: ClassVar[FaultKind]

    def __init__(self, reason: str, message: str, *, retry_after: float | None = None) -> None:
        """`reason` is a CamelCase word; `retry_after` is a pause in seconds that no signal shortens."""
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


class Passing(Fault):
    """Likely to clear by itself: an outage, throttling, a lost race. Retried with quick back-off."""

    kind = "Passing"


class Blocked(Fault):
    """Needs a person somewhere else: missing rights, quota, a wrong password. Retried slowly."""

    kind = "Blocked"


class Invalid(Fault):
    """The input is wrong. The run ends, and an edit starts the next."""

    kind = "Invalid"


class Outdated(Passing):
    """The facts behind a plan have changed. The lifecycle plans again at once, and reports only a streak."""

    def __init__(self, message: str) -> None:
        super().__init__("Outdated", message)
