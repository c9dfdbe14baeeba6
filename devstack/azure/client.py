"""A synchronous client for the stand-in's control routes."""

import json
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from devstack.azure.known import LOCATION, SUBSCRIPTION_ID, VERSIONS, VM_SIZE, sdk_auth
from devstack.azure.specs import (
    Caller,
    ClusterEdit,
    Fault,
    Group,
    Limits,
    Logged,
    Spec,
    StorageAccount,
    Timing,
)
from devstack.azure.world import Json, cluster_id, group_id


class ControlError(Exception):
    """The stand-in refused a control request."""


@dataclass(frozen=True)
class SeededApplication:
    id: str
    app_id: str
    principal_id: str
    key_id: str
    secret: str = field(repr=False)


class Control:
    def __init__(self, url: str, ca_file: str | Path, *, subscription_id: str = SUBSCRIPTION_ID) -> None:
        self.url = url
        self.subscription_id = subscription_id
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file))
        self._opener = urllib.request.build_opener(trust, urllib.request.ProxyHandler({}))

    def state(self) -> Json:
        """What is live, what lies in deleted items, and under `created` how many of each were ever made."""
        found: Json = self._send("GET", "/_state")
        return found

    def cluster(self, group: str, name: str) -> Json | None:
        wanted = cluster_id(self.subscription_id, group, name).lower()
        return next((each for each in self.state()["managedClusters"] if each["id"].lower() == wanted), None)

    def requests(self, *, since: int = 0, **match: str) -> list[Logged]:
        """The logged requests after number `since` that fit `method`, `path`, `about` and `caller`."""
        return [
            Logged(**each) for each in self._send("GET", f"/_requests?{urlencode({**match, 'since': since})}")
        ]

    def secrets(self) -> list[str]:
        """Every password, token and kubeconfig secret handed out so far, to search for where none may be."""
        return list(self._send("GET", "/_secrets"))

    def credentials(self, caller: Caller | None = None) -> str:
        """The JSON that signs in as `caller`, or as the administrator."""
        if caller is None:
            return sdk_auth(self.url)
        ids = {"subscription_id": caller.subscription_id, "tenant_id": caller.tenant_id}
        return sdk_auth(self.url, caller.client_id, caller.client_secret, **ids)

    def put_caller(self, caller: Caller | None = None) -> Caller:
        """Add an identity that may sign in, or replace the one with this client id."""
        caller = caller or Caller(subscription_id=self.subscription_id)
        self._send("PUT", "/_callers", caller)
        return caller

    def add_group(self, name: str) -> str:
        self._send("PUT", "/_groups", Group(name=name, subscription_id=self.subscription_id))
        return name

    def remove_group(self, name: str) -> None:
        """Everything in it goes too."""
        self.admin("DELETE", group_id(self.subscription_id, name))

    def put_account(self, account: StorageAccount) -> None:
        """Add or replace a storage account. Its resource group comes with it."""
        self._send("PUT", "/_accounts", account)

    def remove_account(self, group: str, name: str) -> None:
        self._send(
            "DELETE", "/_accounts", {"subscription_id": self.subscription_id, "group": group, "name": name}
        )

    def add_application(
        self, display_name: str, *, expires: str | None = None, **more: Any
    ) -> SeededApplication:
        """Somebody else's application, with a principal and a password. `more` joins Graph's request body."""
        body = {"displayName": display_name, "signInAudience": "AzureADMyOrg", **more}
        made = self.admin("POST", "/v1.0/applications", body)
        principal = self.admin("POST", "/v1.0/servicePrincipals", {"appId": made["appId"]})
        wanted = {"passwordCredential": {"endDateTime": expires}}
        password = self.admin("POST", f"/v1.0/applications/{made['id']}/addPassword", wanted)
        return SeededApplication(
            made["id"], made["appId"], principal["id"], password["keyId"], password["secretText"]
        )

    def add_cluster(
        self,
        group: str,
        name: str,
        *,
        application: SeededApplication | None = None,
        version: str = VERSIONS[-2],
        count: int = 1,
        vm_size: str = VM_SIZE,
        location: str = LOCATION,
        dns_prefix: str = "seeded",
        tags: Mapping[str, str] | None = None,
    ) -> Json:
        """A finished cluster made by somebody else. Without an application it has a managed identity."""
        pool = {"name": "agentpool", "count": count, "vmSize": vm_size, "mode": "System", "osType": "Linux"}
        properties: Json = {
            "kubernetesVersion": version,
            "dnsPrefix": dns_prefix,
            "agentPoolProfiles": [pool],
        }
        body: Json = {"location": location, "tags": dict(tags or {}), "properties": properties}
        if application:
            properties["servicePrincipalProfile"] = {
                "clientId": application.app_id,
                "secret": application.secret,
            }
        else:
            body["identity"] = {"type": "SystemAssigned"}
        self.admin("PUT", cluster_id(self.subscription_id, group, name), body)
        return self.edit_cluster(group, name)

    def edit_cluster(
        self, group: str, name: str, patch: Json | None = None, *, pool: Json | None = None
    ) -> Json:
        """Merge `patch` into the cluster and `pool` into its first pool, at once and unchecked."""
        edit = ClusterEdit(
            id=cluster_id(self.subscription_id, group, name), patch=patch or {}, pool=pool or {}
        )
        edited: Json = self._send("PATCH", "/_clusters", edit)
        return edited

    def remove_cluster(self, group: str, name: str) -> None:
        self.admin("DELETE", cluster_id(self.subscription_id, group, name))

    def admin(self, method: str, path: str, body: object = None) -> Any:
        """Any Graph (`/v1.0/...`) or ARM call, as made by somebody else: instant, unlogged, uncounted."""
        return self._send(method, "/_admin" + quote(path, safe="/?=&$()'"), body)

    def finish(self, about: str = "") -> int:
        """End the running operations of the clusters whose ids hold `about`, and say how many there were."""
        return int(self._send("POST", "/_finish", {"about": about}))

    def add(self, rule: Fault | Timing) -> str:
        self._send("POST", "/_faults" if isinstance(rule, Fault) else "/_timings", rule)
        return rule.id

    def remove(self, rule_id: str | None = None) -> None:
        """Remove one fault or timing, or all of them."""
        self._send("DELETE", "/_rules", {"id": rule_id} if rule_id else {})

    @contextmanager
    def during(self, rule: Fault | Timing) -> Iterator[str]:
        rule_id = self.add(rule)
        try:
            yield rule_id
        finally:
            self.remove(rule_id)

    def hits(self, fault_id: str) -> int:
        """How often a fault that is still set has struck."""
        return int({each["id"]: each["hits"] for each in self._send("GET", "/_faults")}[fault_id])

    def set_limits(self, limits: Limits) -> None:
        """Switch the rate limits on or off. The buckets are filled, and the tally starts again."""
        self._send("PUT", "/_limits", limits)

    def tally(self) -> dict[str, int]:
        """`calls`, how many were `throttled`, and how many came `early`, before their `Retry-After`."""
        return dict(self._send("GET", "/_limits"))

    def _send(self, method: str, path: str, body: object = None) -> Any:
        plain = body.model_dump(mode="json") if isinstance(body, Spec) else body
        data = None if plain is None else json.dumps(plain).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}, method=method
        )
        try:
            with self._opener.open(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            with error:
                raise ControlError(f"{method} {path}: {error.code} {error.read().decode()}") from None
