"""The stand-in is sent the recorded requests, and must answer as real Azure did.

It may say less than Azure, but nothing that Azure does not, and never less than our clients read.
"""

import copy
import json
import ssl
from urllib.parse import urlsplit

import aiohttp
import pytest

from devstack.azure import SUBSCRIPTION_ID, Fault, Timing
from resources.azure.models import Application, Cluster, Operation, Password, Principal, RoleAssignment
from tests.azure_wire.recordings import (
    GRAPH,
    KEPT_HEADERS,
    MANAGED,
    ROLES,
    SCALE,
    SUBSCRIPTION,
    load,
    unrecorded,
)
from tests.azure_wire.support import FOREVER

# The recordings of Graph are from before it had this property.
NEWER_THAN_THE_RECORDING = {".uniqueName", ".value[].uniqueName"}


@pytest.fixture
async def resend(control, connect, pair):
    """Sends a recorded request with our ids in place of Azure's, and holds the reply to the recorded one."""
    identity = connect().identity
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=pair.ca))

    async def resend(exchange, model=None, *, ids=(), url=None, also=()):
        audience = "https://" + urlsplit(exchange.url).netloc
        target, sent = exchange.url.replace(audience, control.url), json.dumps(exchange.sent)
        for theirs, ours in (*dict(ids).items(), (SUBSCRIPTION, SUBSCRIPTION_ID)):
            target, sent = target.replace(theirs, ours), sent.replace(theirs, ours)
        token = await identity.get_token(f"{audience}/.default")
        headers = {"Authorization": f"Bearer {token.token}"}
        async with session.request(
            exchange.method, url or target, json=json.loads(sent), headers=headers
        ) as reply:
            body = await reply.json(content_type=None)

        assert reply.status == exchange.status, body
        assert (body is None) == (exchange.body is None)
        assert set(unrecorded(body, [each.body for each in (exchange, *also)])) <= NEWER_THAN_THE_RECORDING
        if "/v1.0/" not in target:
            assert {key for key in KEPT_HEADERS if key in reply.headers} == exchange.headers.keys()
        if reply.status >= 400:
            assert body["error"]["code"] == exchange.body["error"]["code"]
        if model:
            assert model.from_wire(body).model_fields_set >= model.from_wire(
                exchange.body
            ).model_fields_set - {"local_accounts_disabled"}
        return body, reply.headers

    async with aiohttp.ClientSession(connector=connector) as session:
        yield resend


async def test_graph_answers_as_recorded(shared, resend):
    tape = load(shared, GRAPH)
    await resend(tape[0])
    application, _ = await resend(tape[2], Application)
    assert application["signInAudience"] == tape[2].body["signInAudience"]
    ids = {tape[2].body[key]: application[key] for key in ("id", "appId")}
    password, _ = await resend(tape[3], Password, ids=ids)
    assert password.keys() == tape[3].body.keys()
    await resend(tape[4], Principal, ids=ids)
    for search in (tape[5], tape[7]):
        assert len((await resend(search, ids=ids))[0]["value"]) == 1
    read, _ = await resend(tape[8], Application, ids=ids)
    assert read["passwordCredentials"][0]["secretText"] is None
    await resend(tape[10], ids=ids)
    await resend(tape[11], ids=ids)


async def test_a_cluster_with_a_principal_answers_as_recorded(shared, control, resend):
    tape, newer = load(shared, SCALE), load(shared, MANAGED)[2:3]
    control.add_group("clitest000001")
    control.add(Timing(create=FOREVER, update=FOREVER, delete=FOREVER))
    made = control.add_application("web")
    ids = {
        "00000000-0000-0000-0000-000000000001": made.app_id,
        "fake-secret": made.secret,
        "1.26.3": "1.36.2",
    }
    # The stand-in hands back settings that it does not understand, where Azure drops those left at a default.
    creation = copy.deepcopy(tape[2])
    asked = creation.sent["properties"]
    asked["agentPoolProfiles"] = [
        {
            key: value
            for key, value in pool.items()
            if key in tape[2].body["properties"]["agentPoolProfiles"][0]
        }
        for pool in asked["agentPoolProfiles"]
    ]

    await resend(tape[1])
    for change, running, done, after in (
        (creation, 3, 14, 15),
        (tape[19], 20, 29, 30),
        (tape[32], 33, 40, 41),
    ):
        body, headers = await resend(change, Cluster if change.body else None, ids=ids, also=newer)
        assert body is None or body["id"].split("/")[3:] == change.body["id"].split("/")[3:]
        url = headers["Azure-AsyncOperation"]
        assert url.split("/")[5:-1] == change.headers["azure-asyncoperation"].split("/")[5:-1]
        assert (await resend(tape[running], url=url))[0].keys() == tape[running].body.keys()
        control.finish()
        assert (await resend(tape[done], url=url))[0].keys() == tape[done].body.keys()
        await resend(tape[after], Cluster if tape[after].status == 200 else None, also=newer)


async def test_a_cluster_with_a_managed_identity_answers_as_recorded(shared, control, resend):
    tape = load(shared, MANAGED)
    control.add_cluster(control.add_group("asotest-rg-spwmkd"), "asotest-mc-ulxvvb", version="1.33")
    cluster, _ = await resend(tape[2], Cluster)
    for key in ("kubernetesVersion", "currentKubernetesVersion", "servicePrincipalProfile"):
        assert cluster["properties"][key] == tape[2].body["properties"][key]
    assert (await resend(tape[34]))[0]["kubeconfigs"][0]["name"] == "clusterAdmin"

    control.add(Fault(action="error_on_success", method="DELETE"))
    _, headers = await resend(tape[65])
    assert abs(len(headers["Location"]) - len(tape[65].headers["location"])) < 400
    operation, _ = await resend(tape[68], Operation, url=headers["Azure-AsyncOperation"])
    assert (operation["status"], operation["error"]["code"]) == ("Succeeded", tape[68].body["error"]["code"])
    await resend(tape[69])


async def test_role_assignments_answer_as_recorded(shared, control, resend):
    tape = load(shared, ROLES)
    for exchange in (tape[0], tape[1], tape[5]):
        await resend(exchange)
    ids = {tape[10].sent["properties"]["principalId"]: control.add_application("web").principal_id}
    for exchange in (tape[10], tape[11], tape[13]):
        await resend(exchange, RoleAssignment, ids=ids)
    await resend(tape[14])


def test_the_comparison_notices_an_invented_member_or_a_wrong_type(shared):
    recorded = load(shared, SCALE)[2].body
    ours = {"state": "Ready", "properties": {"agentPoolProfiles": [{"count": "1"}]}}
    assert unrecorded(ours, [recorded]) == [".state", ".properties.agentPoolProfiles[].count is a str"]
