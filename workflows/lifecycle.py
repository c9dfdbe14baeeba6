"""The one lifecycle: observe, plan, act and report, until there is nothing left to do.

Open runs replay this code after an upgrade. Guard any change to the order of activities, timers or search
attribute updates with `workflow.patched`; the recorded histories in the tests catch one that is not.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any, ClassVar

from temporalio import workflow
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import ApplicationError, FailureError, is_cancelled_exception

from workflows import calls
from workflows.calls import Failure

with workflow.unsafe.imports_passed_through():
    from resources import keys
    from resources.plan import Again, Done, Plan, Report, State, Step, Wait
    from resources.protocol import Call, Carried, Observation, ObserveCall, Outcome, Progress, RecordCall, Ref
    from resources.redaction import as_markdown
    from resources.system import System

MAX_HISTORY = 1000  # Events. Replaying a history is what a takeover or a query costs.
_STATE = SearchAttributeKey.for_keyword(keys.SEARCH_STATE)
_BACK_OFF = {State.RETRYING: (1, 120), State.BLOCKED: (10, 600)}  # The first pause and the longest.
_QUIET_RACES = 5  # Lost races in a row that are not worth reporting.


class Lifecycle:
    """A system's workflow sets the class variables and calls `drive` from its run method."""

    system: ClassVar[System]
    observes_locally: ClassVar[bool]  # True when observing reads only the hub.

    def __init__(self) -> None:
        carried = Carried()
        self.ref: Ref
        self.changed = False
        self.revision = carried.revision
        self.notes = carried.notes
        self._progress = carried.progress
        self._failures = self._waits = self._steps = self._races = self._repeats = 0
        self._last_steps: list[Step] = []
        self._blind = True  # The last attempt to observe failed.

    @workflow.signal(name=keys.SIGNAL, description="Look at the object again.")
    def look_again(self, *_: Any) -> None:
        self.changed = True

    @workflow.query(
        name=keys.QUERY, description="The state, the current step, what is awaited, the last error."
    )
    def progress(self) -> Progress:
        return self._progress

    async def drive(self, target: Any, carried: Carried | None) -> Outcome:
        self.ref = self._checked(target)
        if carried:
            self._progress, self.revision, self.notes = carried.progress, carried.revision, carried.notes
            self._failures, self._waits, self._steps = carried.failures, carried.waits, carried.steps
        while True:
            self.changed = False
            try:
                outcome = await self._pass()
            except FailureError as error:
                if is_cancelled_exception(error):
                    raise
                outcome = await self._recover(Failure.of(error))
            if outcome:
                await self.before_closing()
            if outcome and not self.changed:
                return outcome
            info = workflow.info()
            if info.get_current_history_length() > MAX_HISTORY or info.is_continue_as_new_suggested():
                await self.before_closing()
                # The next run starts by observing, so a pending signal need not be carried over.
                workflow.continue_as_new(args=[self.ref.as_input(), self._carried()])

    async def planned(self, observation: Observation) -> None:
        """A hook: called with each new plan, before any of it is carried out."""

    async def before_closing(self) -> None:
        """A hook: called before the run ends or continues as new."""

    async def sleep(self, seconds: float, summary: str) -> None:
        """Sleep until the time is up or something has changed."""
        if not self.changed:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self.changed, timeout=seconds, timeout_summary=summary)

    def call(self) -> Call:
        return Call(ref=self.ref, now=workflow.now(), revision=self.revision, notes=self.notes)

    async def _pass(self) -> Outcome | None:
        previous, self._blind = self.revision, True
        call = ObserveCall(ref=self.ref, now=workflow.now(), revision=previous, notes=self.notes)
        self._update(step="Observe and plan", awaiting=None, next_look=None)
        seen = await calls.observe(self.system.workflow_type, call, local=self.observes_locally)
        plan, self.revision, self._blind = seen.plan, seen.revision, False
        if seen.revision != previous:
            self._failures = self._waits = 0
        if previous and (not seen.revision or seen.revision.uid != previous.uid):
            self.notes = {}
        if plan.notes is not None:
            self.notes = plan.notes
        await self.planned(seen)

        acts = any(step.writes for step in plan.steps) or not isinstance(plan.then, Again)
        if seen.observe_only and acts and not _is_standing_aside(seen):
            return await self._only_report(plan)
        claim = seen.needs_finalizer and not seen.observe_only
        if plan.steps:
            # While a step keeps failing, its error stays on show in place of a hopeful "in progress".
            await self._record(None if self._failures or seen.observe_only else plan.during, claim=claim)
            claim = False
            await self._act(plan)
        if isinstance(plan.then, Again):
            await self._record(None, claim=claim)
            await self._pace(plan.steps)
            return None
        await self._record(None if seen.already_shown else plan.then.report, claim=claim)
        return await self._settle(plan.then)

    async def _act(self, plan: Plan) -> None:
        if plan.during and not self._failures:
            self._show(plan.during)
        for step in plan.steps:
            self._update(step=step.summary)
            self.notes = {**self.notes, **await calls.act(self.system.workflow_type, step, self.call())}
            self._steps += step.writes

    async def _pace(self, steps: list[Step]) -> None:
        """Steps that succeed without changing the next plan must not run in a tight loop."""
        if steps != self._last_steps and any(step.writes for step in steps):
            self._failures = self._races = 0  # That was progress, so the last error is over.
        self._repeats = self._repeats + 1 if steps == self._last_steps else 0
        self._last_steps = steps
        if self._repeats >= 2:
            await self.sleep(_doubled(0.5, self._repeats - 2, 60), "The same steps are needed again")

    async def _settle(self, then: Wait | Done) -> Outcome | None:
        report = then.report
        self._waits = self._waits + 1 if report.reason == self._progress.reason else 0
        self._failures = self._races = self._repeats = 0
        self._last_steps = []
        self._show(report)
        if isinstance(then, Done):
            return self._outcome(report)
        seconds = _doubled(then.seconds, self._waits, then.doubling_to) if then.doubling_to else then.seconds
        await self._wait(report, seconds, then.at_least)
        return None

    async def _only_report(self, plan: Plan) -> Outcome:
        would = [step.summary for step in plan.changes]
        if would:
            message = f"Would: {'; '.join(would)}"
        elif isinstance(plan.then, Again):
            message = "Would change nothing."
        else:
            message = f"Would change nothing and report {plan.then.report.reason}. {plan.then.report.message}"
        report = Report(state=State.OBSERVING, reason="ObserveOnly", message=message.strip())
        await self._record(report)
        self._show(report)
        return self._outcome(report).model_copy(update={"would": would})

    async def _recover(self, failure: Failure) -> Outcome | None:
        report = failure.report
        if failure.outdated:
            self._races += 1
            if self._races <= _QUIET_RACES:
                if self._races > 2:
                    await asyncio.sleep(workflow.random().uniform(0.05, 0.1 * self._races))
                return None
        self._failures += 1
        self._update(last_error=f"{report.reason}: {report.message}")
        try:
            await self._record(report, anyway=self._blind)
        except FailureError as error:
            if is_cancelled_exception(error):
                raise
            # Stay open until the object has been told. `progress` has the error meanwhile.
            if report.state is State.INVALID:
                report = report.model_copy(update={"state": State.RETRYING})
        self._show(report)
        if report.state is State.INVALID:
            return self._outcome(report)
        first, longest = _BACK_OFF[report.state]
        seconds = _doubled(first, self._failures - 1, longest) * workflow.random().uniform(0.8, 1)
        await self._wait(report, seconds, failure.retry_after)
        return None

    async def _record(self, report: Report | None, *, claim: bool = False, anyway: bool = False) -> None:
        """With `anyway`, the report is made even if the object has changed since it was last observed."""
        if report or claim:
            revision = None if anyway else self.revision
            call = RecordCall(ref=self.ref, now=workflow.now(), revision=revision, claim=claim, report=report)
            await calls.record(self.system.workflow_type, call)

    async def _wait(self, report: Report, seconds: float, at_least: float) -> None:
        next_look = workflow.now() + timedelta(seconds=max(seconds, at_least))
        self._update(awaiting=report.message or report.reason, next_look=next_look)
        if at_least:
            await workflow.sleep(at_least, summary=f"{report.reason} (signals do not shorten this)")
        if seconds > at_least:
            await self.sleep(seconds - at_least, report.reason)

    def _show(self, report: Report) -> None:
        before = self._progress
        same = before.since and (before.state, before.reason) == (report.state, report.reason)
        self._update(
            state=report.state,
            reason=report.reason,
            message=report.message,
            step=None,
            since=before.since if same else workflow.now(),
            last_error=None if report.state is State.READY else before.last_error,
        )
        # Upserting an attribute that is not registered wedges the run. One that it started with is safe.
        if workflow.info().typed_search_attributes.get(_STATE) not in (None, report.state.value):
            workflow.upsert_search_attributes([_STATE.value_set(report.state.value)])

    def _update(self, **fields: Any) -> None:
        progress = self._progress = self._progress.model_copy(update=fields)
        workflow.set_current_details(
            f"**{progress.reason}** {as_markdown(progress.step or progress.message)}"
        )

    def _outcome(self, report: Report) -> Outcome:
        return Outcome(state=report.state, reason=report.reason, message=report.message, steps=self._steps)

    def _carried(self) -> Carried:
        return Carried(
            progress=self._progress,
            revision=self.revision,
            notes=self.notes,
            failures=self._failures,
            waits=self._waits,
            steps=self._steps,
        )

    def _checked(self, target: Any) -> Ref:
        """Two runs for one object would race, so a run under any other ID is refused."""
        system = self.system
        fields = ("namespace", "name") if system.namespaced else ("name",)
        if not isinstance(target, dict) or not all(
            isinstance(target.get(f), str) and target[f] for f in fields
        ):
            example = ", ".join(f'"{field}": "..."' for field in fields)
            message = f"The input of {system.workflow_type} must be {{{example}}}."
            raise ApplicationError(message, type="InvalidInput", non_retryable=True)
        ref = Ref(**{field: target[field] for field in fields})
        if workflow.info().workflow_id != system.workflow_id(ref):
            message = f"Start {system.title(ref)} with the workflow ID {system.workflow_id(ref)}."
            raise ApplicationError(message, type="WrongWorkflowID", non_retryable=True)
        return ref


def _doubled(first: float, times: int, longest: float) -> float:
    return min(longest, first * 2.0 ** min(times, 30))


def _is_standing_aside(seen: Observation) -> bool:
    """Whether the plan writes nothing anyway."""
    then = seen.plan.then
    if seen.plan.steps or isinstance(then, Again):
        return False
    return not seen.revision or then.report.state in (State.FROZEN, State.IGNORED, State.PAUSED)
