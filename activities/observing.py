"""Observe: reads the object, applies the gates that all systems share, and asks the system for its plan."""

from typing import Any

from activities.driver import Driver, Subject
from clients.fence import fenced, read_only
from clients.kube.proposal import proposing
from resources import gates
from resources.objects import (
    Obj,
    finalizers_of,
    is_abandoned,
    is_deleting,
    timestamp,
)
from resources.plan import Again, Done, Event, Plan, Report, State, Step, Wait, done
from resources.protocol import Observation, ObserveCall, Revision
from resources.redaction import scrub

_FROZEN_RECHECK = 300


async def observe(driver: Driver[Any], call: ObserveCall) -> Observation:
    with fenced(read_only), proposing(call.proposed if call.dry_run else [], call.now):
        observation = await _observe(driver, call)
    return observation.model_copy(update={"plan": _scrubbed(observation.plan)})


async def _observe(driver: Driver[Any], call: ObserveCall) -> Observation:
    system, settings = driver.system, driver.settings
    obj = await driver.load(call.ref)
    if obj and call.dry_run and call.delete:
        obj = {**obj, "metadata": {"deletionTimestamp": timestamp(call.now), **obj["metadata"]}}
    revision = Revision.of(obj) if obj else None
    observe_only = gates.is_observe_only(system, obj or {}, settings)

    def observed(plan: Plan, *, silent: bool = False) -> Observation:
        wanted = plan.claim and obj is not None and not is_deleting(obj) and not silent
        return Observation(
            plan=plan,
            revision=revision,
            observe_only=observe_only,
            needs_finalizer=wanted and system.finalizer not in finalizers_of(obj or {}),
            already_shown=silent or obj is None or _is_shown(driver, obj, plan, call),
        )

    plan = await driver.gone(call.ref) if obj is None else None
    if plan and not plan.steps:
        return observed(plan)
    if not call.dry_run and (reason := await driver.runtime.brake.reason(system.name)):
        return observed(Plan(then=Wait(report=gates.frozen(reason), seconds=_FROZEN_RECHECK)), silent=True)
    if plan or obj is None:
        return observed(plan or Plan())

    # A dry run of a suspended object shows what resuming it would do.
    hold = gates.hands_off(system, obj, settings)
    if hold and (not call.dry_run or hold.state is State.IGNORED):
        return observed(Plan(then=Done(report=hold), claim=False))
    if is_deleting(obj) and not driver.has_claim(obj):
        return observed(done(State.DELETED, "Released", "Perdure holds no finalizer on it."), silent=True)

    same_object = call.revision is None or revision is None or call.revision.uid == revision.uid
    subject = Subject(
        call.ref, obj, call.now, call.notes if same_object else {}, call.dry_run or observe_only
    )
    if is_deleting(obj) and is_abandoned(obj):
        return observed(await driver.abandon(subject))
    plan = driver.plan(await driver.observe(subject))
    ignored = not isinstance(plan.then, Again) and plan.then.report.state is State.IGNORED
    return observed(plan, silent=ignored and not plan.steps)


def _is_shown(driver: Driver[Any], obj: Obj, plan: Plan, call: ObserveCall) -> bool:
    if isinstance(plan.then, Again) or plan.steps:
        return False
    report = plan.then.report
    if report.state is State.IGNORED:
        return True
    if report.events or report.state in (State.DELETED, State.PAUSED):
        return False
    return not driver.system.shape.patch(obj, report, call.now)


def _scrubbed(plan: Plan) -> Plan:
    """Planners quote users' and servers' text, which is cleaned here on its way into history."""

    def event(each: Event) -> Event:
        return each.model_copy(update={"message": scrub(each.message)})

    def report(each: Report) -> Report:
        return each.model_copy(update={"message": scrub(each.message), "events": [*map(event, each.events)]})

    def step(each: Step) -> Step:
        return each.model_copy(update={"summary": scrub(each.summary, 300)})

    then = plan.then
    return plan.model_copy(
        update={
            "steps": [*map(step, plan.steps)],
            "ahead": [*map(step, plan.ahead)],
            "during": plan.during and report(plan.during),
            "then": then
            if isinstance(then, Again)
            else then.model_copy(update={"report": report(then.report)}),
        }
    )
