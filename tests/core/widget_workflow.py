from typing import Any

from temporalio import workflow

from workflows.lifecycle import Lifecycle

with workflow.unsafe.imports_passed_through():
    from resources.protocol import Carried, Outcome
    from tests.core.widget import SYSTEM


@workflow.defn(name="Widget")
class Widget(Lifecycle):
    system = SYSTEM
    observes_locally = True

    @workflow.run
    async def run(self, target: Any = None, carried: Carried | None = None) -> Outcome:
        return await self.drive(target, carried)
