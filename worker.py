"""The worker: builds the clients, registers workflows and activities, and runs until told to stop."""

import asyncio
import gc
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import cache
from importlib import import_module
from importlib.machinery import FileFinder, SourceFileLoader
from types import CodeType
from typing import Any

from temporalio.client import Client
from temporalio.worker import FixedSizeSlotSupplier, PollerBehaviorSimpleMaximum, Worker, WorkerTuner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.attempt import BEAT
from activities.driver import Driver, Runtime
from activities.interceptor import Scrubbing
from activities.lifecycle import activities_of, load_driver
from clients.admission import Admission
from clients.kube import Kube
from clients.kube.brake import Brake
from resources.settings import Config, Settings
from workflows.dry_run import DryRun

# Long-running activities hold their slot for good, so their queue must never be the limit.
_LONG_RUNNING_SLOTS = 2000


class _CompiledOnce(SourceFileLoader):
    """The sandbox runs the workflow modules afresh for every run. They need not be compiled afresh too."""

    @cache  # noqa: B019 - loaders of one file are equal, and there are few files
    def get_code(self, fullname: str) -> CodeType | None:
        return super().get_code(fullname)


def workflow_runner() -> SandboxedWorkflowRunner:
    """The sandbox, without importing the pure models again for every run."""
    for folder in import_module("workflows").__path__:
        sys.path_importer_cache[folder] = FileFinder(folder, (_CompiledOnce, [".py"]))
    return SandboxedWorkflowRunner(
        restrictions=SandboxRestrictions.default.with_passthrough_modules("resources", "pydantic_core")
    )


def workflows_of(system: str) -> Sequence[type]:
    found: Sequence[type] = import_module(f"workflows.{system}").WORKFLOWS
    return found


@asynccontextmanager
async def open_drivers(kube: Kube, config: Config) -> AsyncIterator[list[Driver[Any]]]:
    """The drivers of the systems in use, and what they share."""
    async with AsyncExitStack() as stack:
        runtime = Runtime(kube, config, Brake(kube, config.core.pod_namespace))
        stack.callback(asyncio.create_task(runtime.brake.informer.run()).cancel)
        drivers = []
        for name in config.core.systems:
            drivers.append(load_driver(name, runtime))
            stack.push_async_callback(drivers[-1].close)
        yield drivers


def _tuner(settings: Settings, activities: int) -> WorkerTuner:
    return WorkerTuner.create_composite(
        # A task's timeout runs from when it is taken. Taking a whole burst makes every one of them late.
        workflow_supplier=Admission(settings.max_workflow_tasks),
        activity_supplier=FixedSizeSlotSupplier(activities),
        local_activity_supplier=FixedSizeSlotSupplier(settings.max_workflow_tasks),
        nexus_supplier=FixedSizeSlotSupplier(1),
    )


def build_workers(client: Client, settings: Settings, drivers: Sequence[Driver[Any]]) -> list[Worker]:
    """One Temporal worker for each task queue."""
    workflows: dict[str, list[type]] = defaultdict(lambda: [DryRun])
    activities: dict[str, list[Callable[..., Any]]] = defaultdict(list)
    for driver in drivers:
        queue = settings.queue_for(driver.system.name)
        workflows[queue] += workflows_of(driver.system.name)
        activities[queue] += activities_of(driver)
        for suffix, extra in driver.extra_activities().items():
            activities[queue + suffix] += extra
    return [
        Worker(
            client,
            task_queue=queue,
            workflows=workflows.get(queue, ()),
            activities=activities[queue],
            workflow_runner=workflow_runner(),
            interceptors=[Scrubbing()],
            max_cached_workflows=settings.cached_workflows,
            tuner=_tuner(settings, settings.max_activities if queue in workflows else _LONG_RUNNING_SLOTS),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(5),
            # A killed worker's runs move to another after this long, in place of the default 10 s.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            # Temporal hands work to each open poll of a frozen worker in turn, at one heartbeat timeout each.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(5 if queue in workflows else 1),
            max_heartbeat_throttle_interval=timedelta(seconds=BEAT),
            graceful_shutdown_timeout=timedelta(seconds=settings.shutdown_grace if queue in workflows else 0),
        )
        for queue in activities
    ]


def spare_the_collector() -> None:
    """Call once the SDKs are loaded: every full collection would otherwise walk all their objects."""
    gc.freeze()
    gc.set_threshold(10_000)


async def serve(workers: Sequence[Worker], stop: asyncio.Event) -> None:
    """Run until `stop` is set, then let running steps finish. Raises if a worker fails."""
    running = [asyncio.create_task(worker.run()) for worker in workers]
    stopping = asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([stopping, *running], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        await asyncio.gather(*(worker.shutdown() for worker in workers if not worker.is_shutdown))
    await asyncio.gather(*running)


if __name__ == "__main__":
    sys.argv[1:1] = ["worker"]
    import_module("starter.cli").main()
