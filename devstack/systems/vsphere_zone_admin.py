"""Plays the administrator of the simulated vCenter, apart from the product's own client."""

import base64
import json
import ssl
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyVmomi import SoapStubAdapter, vim

USERNAME = "perdure@vsphere.local"


class Admin:
    def __init__(self, address: str, password: str, ca_file: Path) -> None:
        self.address = address
        self.password = password
        tls = ssl.create_default_context(cafile=ca_file)
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        stub = SoapStubAdapter(
            url=f"https://{address}/sdk", version="vim.version.v7_0", sslContext=tls, httpConnectionTimeout=60
        )
        service: Any = vim.ServiceInstance("ServiceInstance", stub)
        self.content = service.RetrieveContent()
        self.content.sessionManager.Login(USERNAME, password)
        self._headers = {
            "Authorization": "Basic " + base64.b64encode(f"{USERNAME}:{password}".encode()).decode()
        }
        self._headers = {"vmware-api-session-id": self.rest("POST", "/session")}

    def at(self, path: str) -> Any:
        """The managed object at an inventory path."""
        found = self.content.searchIndex.FindByInventoryPath(path)
        if found is None:
            raise LookupError(f"the simulator has nothing at {path}")
        return found

    def rest(self, method: str, path: str, body: Any = None) -> Any:
        request = urllib.request.Request(
            f"https://{self.address}/rest/com/vmware/cis{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers=self._headers | {"Content-Type": "application/json"},
            method=method,
        )
        with self._http.open(request, timeout=60) as response:
            return json.loads(response.read() or "{}").get("value")

    def categories(self) -> dict[str, dict[str, Any]]:
        found = [
            self.rest("GET", f"/tagging/category/id:{key}")
            for key in self.rest("GET", "/tagging/category") or ()
        ]
        return {each["name"]: each for each in found}

    def create_category(self, name: str, types: Sequence[str] = (), cardinality: str = "SINGLE") -> str:
        spec = {"name": name, "description": "ours", "cardinality": cardinality, "associable_types": types}
        return str(self.rest("POST", "/tagging/category", {"create_spec": spec}))

    def create_tag(self, category_id: str, name: str, on: Sequence[Any] = ()) -> str:
        spec = {"name": name, "description": "ours", "category_id": category_id}
        tag_id = str(self.rest("POST", "/tagging/tag", {"create_spec": spec}))
        for target in on:
            self.attach(tag_id, target)
        return tag_id

    def attach(self, tag_id: str, target: Any) -> None:
        self.rest("POST", f"/tagging/tag-association/id:{tag_id}?~action=attach", _object(target))

    def tags_on(self, target: Any) -> set[tuple[str, str]]:
        """The category and name of each tag on an object."""
        ids = self.rest("POST", "/tagging/tag-association?~action=list-attached-tags", _object(target))
        tags = [self.rest("GET", f"/tagging/tag/id:{key}") for key in ids or ()]
        return {
            (self.rest("GET", f"/tagging/category/id:{tag['category_id']}")["name"], tag["name"])
            for tag in tags
        }

    def group_hosts(self, cluster: Any, name: str, hosts: Sequence[Any]) -> None:
        group = vim.cluster.HostGroup(name=name, host=hosts)
        _reconfigure(cluster, groupSpec=[vim.cluster.GroupSpec(operation="add", info=group)])

    def add_rule(self, cluster: Any, **fields: Any) -> None:
        rule = vim.cluster.VmHostRuleInfo(**fields)
        _reconfigure(cluster, rulesSpec=[vim.cluster.RuleSpec(operation="add", info=rule)])


def finish(task: Any) -> Any:
    """Wait for a vCenter task, and return its result."""
    while (info := task.info).state not in ("success", "error"):
        time.sleep(0.02)
    if info.error:
        raise info.error
    return info.result


def _reconfigure(cluster: Any, **changes: Any) -> None:
    finish(cluster.ReconfigureComputeResource_Task(vim.cluster.ConfigSpecEx(**changes), True))


def _object(target: Any) -> dict[str, Any]:
    return {"object_id": {"type": target._wsdlName, "id": target._moId}}
