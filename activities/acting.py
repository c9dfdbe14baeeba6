"""Act: runs one planned step, if the object is still the one that the plan was made for."""

from functools import partial
from typing import Any, get_type_hints

import structlog

from activities.driver import Driver, Handler, Subject
from activities.fights import REPAIRS, Fights
from clients.fence import fenced, read_only
from resources import gates, keys
from resources.errors import Outdated
from resources.objects import digest, is_deleting, uid_of
from resources.plan import Action, Notes
from resources.protocol import Revision, StepCall
from resources.redaction import scrub

log = structlog.get_logger()


class Steps:
    def __init__(self, driver: Driver[Any]) -> None:
        self._driver = driver
        self._handlers: dict[str, tuple[type[Action], Handler]] = {}
        for handler in driver.handlers:
            action = get_type_hints(handler)["action"]
            self._handlers[action.__name__] = (action, handler)
        # Drift outside Kubernetes is seen once a resync, so a fight there takes several to show.
        resync = driver.settings.resync.get(driver.system.name, driver.system.resync)
        self._fights = Fights(window=max(600, (REPAIRS + 2) * resync))

    @property
    def names(self) -> list[str]:
        return list(self._handlers)

    async def run(self, name: str, call: StepCall) -> Notes:
        action_type, handler = self._handlers[name]
        action, driver = action_type.model_validate(call.args), self._driver
        if not action.writes:
            with fenced(read_only):
                return await handler(driver, Subject(call.ref, {}, call.now, call.notes), action) or {}

        subject = await self._current(call)
        with fenced(partial(driver.runtime.brake.check, driver.system.name)):
            uid, wanted = uid_of(subject.obj), digest(call.args)
            what = action.repairs() if subject.obj and not is_deleting(subject.obj) else None
            if what and self._fights.is_lost(uid, what, wanted):
                await driver.annotate(subject, {keys.CONTESTED: scrub(what, 300)})
                self._fights.forget(uid, what)
                raise Outdated(f"Another writer keeps changing {what}")
            notes = await handler(driver, subject, action)
            if what:
                self._fights.repaired(uid, what, wanted)
        log.info("step done", summary=action.summary())
        return notes or {}

    async def _current(self, call: StepCall) -> Subject:
        driver, system = self._driver, self._driver.system
        obj = await driver.load(call.ref)
        if call.revision != (Revision.of(obj) if obj else None):
            raise Outdated(f"{system.title(call.ref)} changed after it was observed")
        held = obj is not None and gates.hands_off(system, obj, driver.settings)
        if held or gates.is_observe_only(system, obj or {}, driver.settings):
            raise Outdated(f"{system.title(call.ref)} is no longer Perdure's to change")
        if await driver.runtime.brake.reason(system.name):
            raise Outdated(f"{system.workflow_type} was frozen")
        return Subject(call.ref, obj or {}, call.now, call.notes)
