"""The dry run: makes the plan that the lifecycle would carry out, and runs only its read-only checks."""

from temporalio import workflow
from temporalio.exceptions import FailureError, is_cancelled_exception

from workflows import calls
from workflows.calls import Failure

with workflow.unsafe.imports_passed_through():
    from resources.plan import Again, Notes, Report, State, Step
    from resources.protocol import DryRunRequest, Forecast, ObserveCall, Ref

_MAX_PASSES = 10


@workflow.defn(name="DryRun")
class DryRun:
    @workflow.run
    async def run(self, request: DryRunRequest) -> Forecast:
        try:
            return await self._forecast(request)
        except FailureError as error:
            if is_cancelled_exception(error):
                raise
            return _forecast(Failure.of(error).report, [])

    async def _forecast(self, request: DryRunRequest) -> Forecast:
        ref = Ref(name=request.name, namespace=request.namespace)
        notes: Notes = {}
        for _ in range(_MAX_PASSES):
            call = ObserveCall(
                ref=ref,
                now=workflow.now(),
                notes=notes,
                dry_run=True,
                proposed=request.proposed,
                delete=request.delete,
            )
            plan = (await calls.observe(request.type, call, local=False)).plan
            if not isinstance(plan.then, Again):
                return _forecast(plan.then.report, plan.changes)
            if any(step.writes for step in plan.steps):
                return _forecast(
                    plan.during or Report(state=State.PROGRESSING, reason="Progressing"), plan.changes
                )
            notes = notes if plan.notes is None else plan.notes
            for step in plan.steps:
                notes = {
                    **notes,
                    **await calls.act(request.type, step, call.model_copy(update={"notes": notes})),
                }
        message = "What the checks depend on kept changing. Try again."
        return Forecast(state=State.RETRYING, reason="Unsettled", message=message)


def _forecast(report: Report, steps: list[Step]) -> Forecast:
    return Forecast(state=report.state, reason=report.reason, message=report.message, steps=steps)
