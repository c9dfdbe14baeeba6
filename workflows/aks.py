"""The life of one AKS cluster."""

from typing import Any

from temporalio import workflow

from workflows.lifecycle import Lifecycle

with workflow.unsafe.imports_passed_through():
    from resources.aks.system import SYSTEM
    from resources.protocol import Carried, Outcome


@workflow.defn(name="AKSCluster")
class AKSCluster(Lifecycle):
    system = SYSTEM
    observes_locally = False

    @workflow.run
    async def run(self, target: Any = None, carried: Carried | None = None) -> Outcome:
        return await self.drive(target, carried)


WORKFLOWS = [AKSCluster]
