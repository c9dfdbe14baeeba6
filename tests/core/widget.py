"""The smallest possible system, to test the lifecycle alone: a Widget keeps one ConfigMap's text in step."""

from dataclasses import dataclass

from activities.driver import Driver, Subject
from resources import errors
from resources.crds import Crd
from resources.objects import CONFIG_MAP, Kind, dig, generation_of, is_deleting
from resources.plan import Action, Done, Plan, Report, State, Wait, done
from resources.redaction import protect
from resources.status import kstatus, read_kstatus, status_patch
from resources.system import System

WIDGET = Kind("test.perdure.dev/v1", "Widget", "widgets")
PASSWORD = "Planted-0f3a9c1d7e5b2468"


class Shape:
    def patch(self, obj, report, now):
        return status_patch(
            obj, {"conditions": kstatus(obj, report, now), "observedGeneration": generation_of(obj)}
        )

    read = staticmethod(read_kstatus)


SYSTEM = System(
    name="widget",
    workflow_type="Widget",
    kind=WIDGET,
    finalizer="perdure.dev/widget",
    resync=600,
    namespaced=True,
    shape=Shape(),
    crds=(Crd(WIDGET),),
    leftovers=lambda obj: ["its ConfigMap"],
)


class Write(Action):
    text: str

    def summary(self):
        return f"Write {self.text}"

    def repairs(self):
        return "its ConfigMap's text"


class Remove(Action):
    disruptive = True

    def summary(self):
        return "Remove the ConfigMap"


class Fail(Action):
    how: str
    retry_after: float | None = None

    def summary(self):
        return "Fail"


class Idle(Action):
    def summary(self):
        return "Change nothing"


async def write(driver, subject: Subject, action: Write):
    ref, data = subject.ref, {"data": {"text": action.text}}
    if not await driver.kube.modify(CONFIG_MAP, ref.name, ref.namespace, lambda _: data):
        await driver.kube.create(CONFIG_MAP, CONFIG_MAP.new(ref.name, ref.namespace) | data)


async def remove(driver, subject: Subject, action: Remove):
    if found := await driver.kube.get(CONFIG_MAP, subject.ref.name, subject.ref.namespace):
        await driver.kube.delete(CONFIG_MAP, found)


async def fail(driver, subject: Subject, action: Fail):
    driver.calls.append(subject.now)
    if action.how == "bug":
        raise KeyError(PASSWORD)
    protect(PASSWORD)
    try:
        raise ValueError(PASSWORD)
    except ValueError as cause:
        message = f"The server refused {PASSWORD}" + " at length" * 5000
        raise getattr(errors, action.how)("ServerSaidNo", message, retry_after=action.retry_after) from cause


async def idle(driver, subject: Subject, action: Idle):
    driver.calls.append(subject.now)


@dataclass
class Facts:
    widget: dict
    config_map: dict | None


class WidgetDriver(Driver[Facts]):
    system = SYSTEM
    handlers = (write, remove, fail, idle)

    def __init__(self, runtime):
        super().__init__(runtime)
        self.calls = []
        self.looks = []

    async def observe(self, subject):
        self.looks.append(subject.now)
        if dig(subject.obj, "spec", "writeWhileObserving"):
            await write(self, subject, Write(text="sneaked in"))
        return Facts(subject.obj, await self.kube.get(CONFIG_MAP, subject.ref.name, subject.ref.namespace))

    def plan(self, facts):
        spec = facts.widget["spec"]
        if is_deleting(facts.widget):
            return Plan(steps=[Remove().step()]) if facts.config_map else done(State.DELETED, "Deleted")
        working = Report(state=State.PROGRESSING, reason="Writing", message="Writing the text.")
        if "fail" in spec:
            return Plan(
                steps=[Fail(how=spec["fail"], retry_after=spec.get("retryAfter")).step()], during=working
            )
        if "idle" in spec:
            return Plan(steps=[Idle().step()])
        if "wait" in spec:
            report = Report(state=State.WAITING, reason="WaitingForGodot", message="Waiting for [Godot](x).")
            return Plan(then=Wait(report=report, seconds=spec["wait"], doubling_to=spec.get("doublingTo")))
        ready = Done(report=Report(state=State.READY, reason="Written"))
        if dig(facts.config_map, "data", "text") != spec["text"]:
            return Plan(steps=[Write(text=spec["text"]).step()], during=working, then=ready)
        return Plan(then=ready)
