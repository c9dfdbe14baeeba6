"""How workflows call activities, and how they read a failure."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError
from temporalio.exceptions import TimeoutError as TemporalTimeoutError

with workflow.unsafe.imports_passed_through():
    from resources.plan import Notes, Report, State, Step
    from resources.protocol import Call, Observation, ObserveCall, RecordCall, StepCall

HEARTBEAT = timedelta(seconds=10)
_LOCAL = timedelta(seconds=25)
_ONCE = RetryPolicy(maximum_attempts=1)
_STATES = {"Passing": State.RETRYING, "Blocked": State.BLOCKED, "Invalid": State.INVALID}


def _briefly(attempts: int) -> RetryPolicy:
    return RetryPolicy(initial_interval=timedelta(milliseconds=300), maximum_attempts=attempts)


async def observe(workflow_type: str, call: ObserveCall, *, local: bool) -> Observation:
    name, summary = f"{workflow_type}.Observe", "Observe and plan"
    if local:
        running = workflow.start_local_activity(
            name,
            call,
            result_type=Observation,
            summary=summary,
            start_to_close_timeout=_LOCAL,
            retry_policy=_ONCE,
        )
    else:
        running = workflow.start_activity(
            name,
            call,
            result_type=Observation,
            summary=summary,
            start_to_close_timeout=timedelta(seconds=90),
            heartbeat_timeout=HEARTBEAT,
            retry_policy=_briefly(2),
        )
    observation: Observation = await running
    return observation


async def act(workflow_type: str, step: Step, call: Call) -> Notes:
    notes: Notes = await workflow.execute_activity(
        f"{workflow_type}.{step.name}",
        StepCall(ref=call.ref, now=call.now, revision=call.revision, notes=call.notes, args=step.args),
        summary=step.summary,
        start_to_close_timeout=timedelta(seconds=step.timeout),
        heartbeat_timeout=HEARTBEAT,
        retry_policy=_briefly(step.attempts),
    )
    return notes


async def record(workflow_type: str, call: RecordCall) -> None:
    parts = ["Add the finalizer"] if call.claim else []
    if report := call.report:
        parts.append("Release the finalizer" if report.state is State.DELETED else f"Report {report.reason}")
    await workflow.execute_local_activity(
        f"{workflow_type}.Record",
        call,
        summary="; ".join(parts),
        start_to_close_timeout=_LOCAL,
        retry_policy=_ONCE,
    )


@dataclass(frozen=True)
class Failure:
    report: Report
    retry_after: float = 0

    @property
    def outdated(self) -> bool:
        return self.report.reason == "Outdated"

    @classmethod
    def of(cls, error: FailureError) -> "Failure":
        """From the error of an ordinary activity, or of a local one, which comes unwrapped."""
        cause = error.cause if isinstance(error, ActivityError) else error
        if isinstance(cause, ApplicationError) and cause.type in _STATES and cause.details:
            details = cause.details[0]
            report = Report(state=_STATES[cause.type], reason=details["reason"], message=cause.message)
            return cls(report, details.get("retry_after") or 0)
        if isinstance(cause, TemporalTimeoutError):
            reason, message = "TimedOut", "A worker stopped or stalled part-way through a step."
        else:
            reason, message = "StepFailed", f"A step failed outside Perdure's code: {str(cause)[:300]}"
        return cls(Report(state=State.RETRYING, reason=reason, message=message))
