"""Turns a driver into Temporal activities: `<Type>.Observe`, `<Type>.Record` and one for each step."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from temporalio import activity

from activities import observing, recording
from activities.acting import Steps
from activities.attempt import attempt
from activities.driver import Driver, Runtime
from resources.plan import Notes
from resources.protocol import Observation, ObserveCall, RecordCall, StepCall


def load_driver(name: str, runtime: Runtime) -> Driver[Any]:
    driver: Driver[Any] = import_module(f"activities.{name}.driver").DRIVER(runtime)
    return driver


def activities_of(driver: Driver[Any]) -> list[Callable[..., Any]]:
    prefix, steps = driver.system.workflow_type, Steps(driver)

    @activity.defn(name=f"{prefix}.Observe")
    async def observe(call: ObserveCall) -> Observation:
        async with attempt():
            return await observing.observe(driver, call)

    @activity.defn(name=f"{prefix}.Record")
    async def record(call: RecordCall) -> None:
        async with attempt():
            await recording.record(driver, call)

    def step(name: str) -> Callable[..., Any]:
        @activity.defn(name=f"{prefix}.{name}")
        async def run(call: StepCall) -> Notes:
            async with attempt():
                return await steps.run(name, call)

        return run

    return [observe, record, *map(step, steps.names)]
