"""Long-running operations on clusters. Time passes by itself; the next request notices what came due."""

import time
from collections.abc import Callable
from secrets import token_urlsafe

from devstack.azure.specs import guid
from devstack.azure.wire import Call, Refused, Reply, Routes, pause_header, timestamp
from devstack.azure.world import Cluster, Json, Operation, World

routes = Routes()

_PATH = r"/subscriptions/[^/]+/providers/Microsoft\.ContainerService/locations/[^/]+"
_STAGES = {
    "Creating": (
        "InProgress",
        "ProvisioningNetworkResources",
        "ProvisioningControlPlane",
        "CreatingAgentPools",
        "CreatingAgentPool: 0/1 nodes completed",
    ),
    "Deleting": ("InProgress",),
}
_OTHER_STAGES = ("InProgress", "ProvisioningControlPlane", "ReconcilingDNS")
_SIGNATURE = f"t=639047000000000000&c={token_urlsafe(2200)}&s={token_urlsafe(256)}&h={token_urlsafe(32)}"


def begin(
    call: Call, cluster: Cluster, state: str, seconds: float, on_success: Callable[[], None] = lambda: None
) -> dict[str, str]:
    """Start the cluster's one operation, and return the headers that announce it."""
    now = time.time()
    stages = _STAGES.get(state, _OTHER_STAGES)
    operation = Operation(guid(), cluster, stages, now, now + seconds, on_success, call.fault)
    call.world.operations[operation.id] = call.world.running[operation.id] = cluster.operation = operation
    _set_state(cluster, state)
    subscription = cluster.body["id"].split("/")[2]
    base = f"{call.origin}/subscriptions/{subscription}/providers/Microsoft.ContainerService/locations"
    url = f"{base}/{cluster.body['location']}/{{}}/{operation.id}?api-version=2025-03-01&{_SIGNATURE}"
    headers = {"Azure-AsyncOperation": url.format("operations"), **pause_header(call.pace.retry_after)}
    if call.method in ("DELETE", "POST"):
        headers["Location"] = url.format("operationresults")
    return headers


def end(world: World, operation: Operation, outcome: str, error: Json | None = None) -> None:
    del world.running[operation.id]
    operation.outcome, operation.error, operation.due = outcome, error, time.time()
    operation.cluster.operation = None
    _set_state(operation.cluster, outcome)


def settle(world: World) -> None:
    """End the operations whose time has come."""
    now = time.time()
    for operation in [each for each in world.running.values() if each.due <= now]:
        fault = operation.fault
        if fault and fault.action == "fail_operation":
            error = {"code": fault.code or "InternalOperationError", "message": fault.message or "It failed."}
            end(world, operation, "Failed", error)
        else:
            end(world, operation, "Succeeded")
            operation.on_success()


@routes.on("GET", rf"{_PATH}/operations/([^/]+)", "clusters")
def poll(call: Call, operation_id: str) -> Reply:
    operation = _find(call, operation_id)
    body: Json = {
        "name": operation.id,
        "status": _status(operation),
        "startTime": timestamp(operation.started),
    }
    if operation.outcome:
        body["endTime"] = timestamp(operation.due)
    if operation.error:
        body["error"] = operation.error
    elif (fault := operation.fault) and fault.action == "error_on_success":
        body["error"] = {
            "code": fault.code or "NotLatestOperation",
            "message": fault.message or "Not saved yet.",
        }
    return Reply(200, body, {} if operation.outcome else pause_header(call.pace.retry_after))


@routes.on("GET", rf"{_PATH}/operationresults/([^/]+)", "clusters")
def result(call: Call, operation_id: str) -> Reply:
    operation = _find(call, operation_id)
    if operation.error:
        raise Refused(409, operation.error["code"], operation.error["message"], flat=True)
    return Reply(204) if operation.outcome else Reply(202, headers=pause_header(call.pace.retry_after))


def _find(call: Call, operation_id: str) -> Operation:
    operation = call.world.operations.get(operation_id)
    if operation is None or (operation.fault and operation.fault.action == "forget_operation"):
        raise Refused(404, "NotFound", f"Operation {operation_id} was not found.", flat=True)
    return operation


def _status(operation: Operation) -> str:
    if operation.outcome:
        return operation.outcome
    done = (time.time() - operation.started) / max(operation.due - operation.started, 1e-3)
    return operation.stages[min(int(done * len(operation.stages)), len(operation.stages) - 1)]


def _set_state(cluster: Cluster, state: str) -> None:
    for part in (cluster.properties, *cluster.properties["agentPoolProfiles"]):
        part["provisioningState"] = state
