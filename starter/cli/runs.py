"""Finding and ending open runs."""

from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from resources import registry
from starter.cli.standing import RUNNING, each_of
from starter.routes import Target

_ATTEMPTS = 3  # A killed worker costs a task one attempt. More than this is the task's own fault.


def _system_of(workflow_type: str) -> str | None:
    for name in registry.NAMES:
        described = registry.system(name)
        if workflow_type in (described.workflow_type, *described.other_workflows):
            return name
    return None


def target_of(run: WorkflowExecution) -> Target | None:
    """None for a run that is not one of Perdure's lasting ones."""
    system, (_, *parts) = _system_of(run.workflow_type), run.id.split("/")
    if system is None or not parts:
        return None
    return Target(system, run.workflow_type, parts[-1], parts[0] if len(parts) == 2 else None)


async def open_runs(client: Client) -> list[WorkflowExecution]:
    return [run async for run in client.list_workflows(RUNNING) if target_of(run)]


async def failing_runs(client: Client) -> list[WorkflowExecution]:
    async def is_failing(run: WorkflowExecution) -> bool:
        described = await client.get_workflow_handle(run.id).describe()
        return described.raw_description.pending_workflow_task.attempt >= _ATTEMPTS

    runs = await open_runs(client)
    return [run for run, failing in zip(runs, await each_of(runs, is_failing), strict=True) if failing]


async def terminate(client: Client, workflow_id: str, reason: str) -> bool:
    """False if no run was open."""
    try:
        await client.get_workflow_handle(workflow_id).terminate(reason=reason)
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True
