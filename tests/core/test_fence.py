import dataclasses
import time
from datetime import timedelta

import pytest
from temporalio.testing import ActivityEnvironment

from activities.attempt import BEAT, attempt
from clients.fence import before_write
from resources.errors import Passing


@pytest.mark.parametrize(("start_to_close", "heartbeat"), [(0.2, 60), (60, BEAT + 0.2)])
async def test_a_worker_that_stalled_past_a_timeout_no_longer_writes(start_to_close, heartbeat):
    env = ActivityEnvironment()
    env.info = dataclasses.replace(
        env.info,
        start_to_close_timeout=timedelta(seconds=start_to_close),
        heartbeat_timeout=timedelta(seconds=heartbeat),
    )

    async def step():
        async with attempt():
            time.sleep(0.3)  # noqa: ASYNC251 - the whole process stands still, as under SIGSTOP
            before_write()

    with pytest.raises(Passing, match="stalled"):
        await env.run(step)
