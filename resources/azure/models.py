"""What the Azure clients return. None of it is secret, so all of it may travel through Temporal."""

from datetime import datetime
from typing import Any, Literal, Self
from uuid import NAMESPACE_URL, uuid5

from pydantic import AliasPath, BaseModel, ConfigDict, Field

NETWORK_CONTRIBUTOR = "4d97b98b-1d4f-4787-a291-c67834d212e7"

Outcome = Literal["Running", "Succeeded", "Failed", "Canceled"]
_FINAL: dict[str, Outcome] = {"succeeded": "Succeeded", "failed": "Failed", "canceled": "Canceled"}


def outcome_of(state: str) -> Outcome:
    """Azure has three final states. Anything else is free text that means it is still at work."""
    return _FINAL.get(state.lower(), "Running")


def assignment_name(scope: str, role: str, principal_id: str) -> str:
    """The same GUID for the same grant, so that a repeated request cannot make a second assignment."""
    return str(uuid5(NAMESPACE_URL, f"perdure.dev/{scope.removesuffix('/')}|{role}|{principal_id}".lower()))


def _at(*path: str, **options: Any) -> Any:
    return Field(validation_alias=AliasPath(*path), **options)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


class Reply(BaseModel):
    """Built from Azure's JSON by `from_wire`, and by field name everywhere else."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, hide_input_in_errors=True)

    @classmethod
    def from_wire(cls, body: object) -> Self:
        return cls.model_validate(_without_nulls(body))


class Password(Reply):
    """A password's description. Graph reveals its value once only, when it is made."""

    key_id: str = _at("keyId")
    display_name: str = _at("displayName", default="")
    hint: str = Field(default="", exclude=True, repr=False)
    """The value's first three characters, and so never serialised."""
    starts: datetime | None = _at("startDateTime", default=None)
    expires: datetime | None = _at("endDateTime", default=None)


class Application(Reply):
    id: str
    app_id: str = _at("appId")
    display_name: str = _at("displayName", default="")
    unique_name: str | None = _at("uniqueName", default=None)
    tags: tuple[str, ...] = ()
    passwords: tuple[Password, ...] = _at("passwordCredentials", default=())
    created: datetime | None = _at("createdDateTime", default=None)


class Principal(Reply):
    id: str
    app_id: str = _at("appId")
    enabled: bool = _at("accountEnabled", default=True)


class RoleAssignment(Reply):
    id: str
    name: str
    scope: str = _at("properties", "scope")
    principal_id: str = _at("properties", "principalId")
    role_definition_id: str = _at("properties", "roleDefinitionId")


class Pool(Reply):
    name: str
    count: int = 0
    vm_size: str = _at("vmSize", default="")
    mode: str = ""
    state: str = _at("provisioningState", default="")
    version: str = _at("orchestratorVersion", default="")
    current_version: str = _at("currentOrchestratorVersion", default="")
    autoscaled: bool = _at("enableAutoScaling", default=False)
    subnet_id: str | None = _at("vnetSubnetID", default=None)


class Cluster(Reply):
    id: str
    """Azure varies its case, so compare it without."""
    name: str
    location: str
    tags: dict[str, str] = Field(default_factory=dict)
    state: str = _at("properties", "provisioningState")
    power: str = _at("properties", "powerState", "code", default="Running")
    version: str = _at("properties", "kubernetesVersion", default="")
    """As it was asked for, which may be an alias such as `1.36`."""
    current_version: str = _at("properties", "currentKubernetesVersion", default="")
    dns_prefix: str = _at("properties", "dnsPrefix", default="")
    fqdn: str = _at("properties", "fqdn", default="")
    node_resource_group: str = _at("properties", "nodeResourceGroup", default="")
    rbac: bool = _at("properties", "enableRBAC", default=True)
    local_accounts_disabled: bool = _at("properties", "disableLocalAccounts", default=False)
    resource_uid: str = _at("properties", "resourceUID", default="")
    client_id: str = _at("properties", "servicePrincipalProfile", "clientId", default="")
    """The application's `appId`, or `msi` with a managed identity."""
    identity_principal_id: str | None = _at("identity", "principalId", default=None)
    pools: tuple[Pool, ...] = _at("properties", "agentPoolProfiles", default=())

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.state)

    @property
    def stopped(self) -> bool:
        return self.power.lower() == "stopped"


class NewCluster(BaseModel):
    """A cluster to create, with one system pool."""

    model_config = ConfigDict(frozen=True)

    location: str
    version: str
    dns_prefix: str
    vm_size: str
    node_count: int = 1
    pool: str = "agentpool"
    rbac: bool = True
    subnet_id: str | None = None
    node_resource_group: str | None = None
    tags: dict[str, str] = Field(default_factory=dict)


class Operation(Reply):
    """One look at a long-running operation. An error may accompany success, so go by `outcome` alone."""

    status: str
    error_code: str = _at("error", "code", default="")
    error_message: str = _at("error", "message", default="")
    retry_after: float | None = None

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status)


class Accepted(BaseModel):
    """A change that Azure has taken on."""

    model_config = ConfigDict(frozen=True)

    operation_url: str | None
    """Some 3.5 kB. None if Azure named no operation that may be polled: watch the cluster's state instead."""
    retry_after: float | None = None
    cluster: Cluster | None = None
