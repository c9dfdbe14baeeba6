"""What AKS refuses in a cluster's description."""

import re
import time

from devstack.azure.entra import check_password
from devstack.azure.known import VERSIONS
from devstack.azure.wire import Call, Refused
from devstack.azure.world import Cluster, Json

_REGION = re.compile(
    r"(north|south|east|west|central){1,2}(us|europe|asia|india)[23]?"
    r"|(australia|brazil|canada|france|germany|italy|japan|korea|norway|poland|southafrica|spain|sweden"
    r"|switzerland|uae|uk)(north|south|east|west|central){1,2}"
)
_VM_SIZE = re.compile(
    r"Standard_(A|B|D|DS|DC|E|F|L|M|NC|ND|NV)(2|3|4|8|16|32|48|64|96)[a-z]*(_v[2-6])?", re.I
)


def refuse(code: str, message: str, status: int = 400) -> Refused:
    return Refused(status, code, message, flat=True)


def region(location: str) -> str:
    """The short form of a region's name, which is how Azure reports it."""
    short = location.replace(" ", "").lower()
    if not _REGION.fullmatch(short):
        message = f"The provided location '{location}' is not available for managed clusters."
        raise Refused(400, "LocationNotAvailableForResourceType", message)
    return short


def resolve(version: str) -> str:
    """The patch release that a version, or an alias such as `1.36`, stands for."""
    matching = [each for each in VERSIONS if version in (each, each.rpartition(".")[0])]
    if not matching:
        message = f"Version {version} is not supported in this region. Supported: {', '.join(VERSIONS)}."
        raise refuse("AgentPoolK8sVersionNotSupported", message)
    return matching[-1]


def upgrades(current: str) -> list[str]:
    """Newer releases of this minor version and the next."""
    now = _numbers(current)
    return [each for each in VERSIONS if now < _numbers(each) and _numbers(each)[1] <= now[1] + 1]


def next_version(current: str, wanted: str) -> str:
    """The release that a cluster or pool at `current` ends at. An alias of its own minor changes nothing."""
    if wanted in (current, current.rpartition(".")[0]):
        return current
    target = resolve(wanted)
    if target not in upgrades(current):
        offered = ", ".join(upgrades(current)) or "none"
        message = f"Upgrading Kubernetes version {current} to {target} is not allowed. Available: {offered}."
        raise refuse("OperationNotAllowed", message)
    return target


def check_skew(control_plane: str, pool: str) -> None:
    if _numbers(pool) > _numbers(control_plane) or _numbers(control_plane)[1] - _numbers(pool)[1] > 3:
        message = f"Node pool version {pool} and control plane version {control_plane} are incompatible."
        raise refuse("NodePoolMcVersionIncompatible", message)


def check_new(name: str, properties: Json, node_group: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9]([\w-]{0,61}[a-zA-Z0-9])?", name, re.ASCII):
        raise refuse("InvalidParameter", f"The cluster name '{name}' is invalid.")
    if not re.fullmatch(r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,52}[a-zA-Z0-9])?", properties.get("dnsPrefix", "")):
        raise refuse("InvalidParameter", "The value of parameter dnsPrefix is invalid.")
    if len(node_group) > 80:
        raise refuse("InvalidParameter", "The name of the node resource group is longer than 80 characters.")
    pools = properties.get("agentPoolProfiles") or []
    if all(pool.get("mode") != "System" for pool in pools):
        raise refuse("MustDefineAtLeastOneSystemPool", "A cluster needs at least one pool in mode System.")
    for pool in pools:
        size = pool.get("vmSize", "")
        if not re.fullmatch(r"[a-z][a-z0-9]{0,11}", pool.get("name", "")):
            raise refuse("InvalidParameter", "The value of parameter agentPoolProfile.name is invalid.")
        if not _VM_SIZE.fullmatch(size):
            raise refuse("BadRequest", f"The VM size of {size} is not allowed in your subscription.")
        if pool.get("mode") == "System" and size.lower().startswith("standard_b"):
            raise refuse("BadRequest", f"The VM size {size} is not supported for system node pools.")
        check_count(pool)


def check_count(pool: Json) -> None:
    if not (1 if pool.get("mode") == "System" else 0) <= pool.get("count", 0) <= 1000:
        raise refuse("InvalidParameter", "The value of parameter agentPoolProfile.count is invalid.")


def check_unchanged(current: Json, wanted: Json, *keys: str) -> None:
    for key in keys:
        if key in wanted and str(wanted[key]).lower() != str(current.get(key)).lower():
            raise refuse("PropertyChangeNotAllowed", f"Changing property '{key}' is not allowed.")


def check_idle(cluster: Cluster) -> None:
    if cluster.operation:
        state = cluster.properties["provisioningState"]
        message = f"Operation is not allowed: another operation ({state}) is in progress on the cluster."
        raise refuse("OperationNotAllowed", message, 409)
    if cluster.properties["powerState"]["code"] == "Stopped":
        raise refuse("OperationNotAllowed", "A stopped cluster allows only start and delete.")


def check_login(call: Call, profile: Json) -> str | None:
    """The id of the password that the profile holds, once both it and the principal have reached AKS."""
    client_id, secret = str(profile.get("clientId")), profile.get("secret")
    if call.seeding and secret is None:
        return None
    principal = call.world.by_app_id("servicePrincipal", client_id)
    if principal is None or time.time() < principal.usable_at:
        message = f"Service principal clientID: {client_id} not found in Active Directory tenant."
        raise refuse("ServicePrincipalNotFound", message)
    try:
        return str(check_password(call.world, client_id, secret).body["keyId"])
    except Refused as refused:
        message = f"The credentials in ServicePrincipalProfile were invalid. Details: {refused.message}"
        raise refuse("BadRequest", message) from None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))
