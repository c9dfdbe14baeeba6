"""The workflow of one VSphereDeploymentZone."""

from typing import Any

from temporalio import workflow

from workflows.lifecycle import Lifecycle

with workflow.unsafe.imports_passed_through():
    from resources.protocol import Carried, Outcome
    from resources.vsphere_zone.system import SYSTEM


@workflow.defn(name=SYSTEM.workflow_type)
class VSphereDeploymentZone(Lifecycle):
    system = SYSTEM
    observes_locally = True

    @workflow.run
    async def run(self, target: Any = None, carried: Carried | None = None) -> Outcome:
        return await self.drive(target, carried)


WORKFLOWS = [VSphereDeploymentZone]
