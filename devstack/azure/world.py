"""Everything the stand-in remembers. It lives in memory, and ends with the process."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from devstack.azure import known
from devstack.azure.limits import Limiter
from devstack.azure.specs import Caller, Fault, Group, Logged, StorageAccount, Timing

Json = dict[str, Any]


@dataclass(frozen=True)
class Pace:
    """`Timing`, with every value settled."""

    application: float = 1
    principal: float = 1.5
    password: float = 2
    create: float = 5
    update: float = 3
    delete: float = 3
    retry_after: float | None = None
    token: float = 3599

    def under(self, timing: Timing) -> "Pace":
        stated = {each.name: getattr(timing, each.name) for each in fields(self)}
        return replace(self, **{name: value for name, value in stated.items() if value is not None})


INSTANT = Pace(application=0, principal=0, password=0, create=0, update=0, delete=0)


@dataclass
class Password:
    body: Json
    secret: str
    usable_at: float


@dataclass
class DirectoryObject:
    """An application or a service principal. `visible_at` applies anew once it is among deleted items."""

    kind: str
    body: Json
    owner: str
    visible_at: float
    usable_at: float = 0
    passwords: list[Password] = field(default_factory=list)

    @property
    def deleted(self) -> bool:
        return self.body["deletedDateTime"] is not None

    @property
    def visible(self) -> bool:
        return time.time() >= self.visible_at


@dataclass
class Cluster:
    body: Json
    password_key_id: str | None = None
    operation: "Operation | None" = None
    kubeconfig: bytes | None = None

    @property
    def properties(self) -> Json:
        found: Json = self.body["properties"]
        return found


@dataclass
class Operation:
    id: str
    cluster: Cluster
    stages: tuple[str, ...]
    started: float
    due: float
    on_success: Callable[[], None]
    fault: Fault | None
    outcome: str | None = None
    error: Json | None = None


class World:
    """ARM's things are keyed by their ids in lower case."""

    def __init__(self) -> None:
        admin = Caller(
            client_id=known.ADMIN_CLIENT_ID,
            client_secret=known.ADMIN_CLIENT_SECRET,
            federated_token=known.ADMIN_FEDERATED_TOKEN,
        )
        self.callers = {admin.client_id: admin}
        self.directory: dict[str, DirectoryObject] = {}
        self.groups: dict[str, Group] = {}
        self.clusters: dict[str, Cluster] = {}
        self.operations: dict[str, Operation] = {}
        self.running: dict[str, Operation] = {}
        self.assignments: dict[str, Json] = {}
        self.accounts: dict[str, StorageAccount] = {}
        self.managed_identities: dict[str, float] = {}
        self.created = Counter(
            applications=0, servicePrincipals=0, passwords=0, managedClusters=0, roleAssignments=0
        )
        self.secrets: list[str] = []
        self.timings: list[Timing] = []
        self.faults: list[Fault] = []
        self.limiter = Limiter()
        self.log: deque[Logged] = deque(maxlen=50_000)
        self.add_group(Group(name=known.RESOURCE_GROUP))

    def add_group(self, group: Group) -> None:
        self.groups[group_id(group.subscription_id, group.name).lower()] = group

    def add_account(self, account: StorageAccount) -> None:
        self.add_group(Group(name=account.group, subscription_id=account.subscription_id))
        self.accounts[account_id(account.subscription_id, account.group, account.name).lower()] = account

    def objects(self, kind: str, *, deleted: bool = False) -> list[DirectoryObject]:
        return [each for each in self.directory.values() if each.kind == kind and each.deleted == deleted]

    def by_app_id(self, kind: str, app_id: object) -> DirectoryObject | None:
        return next((each for each in self.objects(kind) if each.body["appId"] == str(app_id).lower()), None)


def group_id(subscription: str, group: str) -> str:
    return f"/subscriptions/{subscription}/resourceGroups/{group}"


def account_id(subscription: str, group: str, name: str) -> str:
    return f"{group_id(subscription, group)}/providers/Microsoft.Storage/storageAccounts/{name}"


def cluster_id(subscription: str, group: str, name: str) -> str:
    """AKS alone spells `resourcegroups` in lower case."""
    return (
        f"/subscriptions/{subscription}/resourcegroups/{group}"
        f"/providers/Microsoft.ContainerService/managedClusters/{name}"
    )
