"""Perdure's workers inside the test's own process, as the time-skipping server needs."""

import contextlib

import worker
from clients.kube import Kube, hub_connection
from resources.settings import Config


@contextlib.asynccontextmanager
async def workers(stack, client, *systems, env=None):
    """Real workflows and activities, on the stack's servers and `client`'s Temporal. Yields the drivers."""
    config = Config({**stack.env, "PERDURE_SYSTEMS": ",".join(systems), **(env or {})})
    async with contextlib.AsyncExitStack() as running:
        kube = await running.enter_async_context(Kube(await hub_connection(stack.env["KUBECONFIG"], None)))
        drivers = await running.enter_async_context(worker.open_drivers(kube, config))
        for each in worker.build_workers(client, config.core, drivers):
            await running.enter_async_context(each)
        yield drivers
