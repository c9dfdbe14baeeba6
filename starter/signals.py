"""Signal-with-start, the one way that Perdure wakes a workflow."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import structlog
from temporalio.client import Client, WorkflowHandle
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from resources import keys
from resources.plan import State
from resources.redaction import as_markdown
from resources.settings import Settings
from starter.routes import Target

log = structlog.get_logger()

# How long a killed worker can hold a run. The SDK renews a slow task with a fifth of this to spare, and with
# only a second to spare a starved worker lost every task and did it again.
TASK_TIMEOUT = timedelta(seconds=10)
_RPC_TIMEOUT = timedelta(seconds=10)


@dataclass
class Signaller:
    client: Client
    settings: Settings
    searchable: bool = True

    async def wake(self, target: Target, state: State = State.PROGRESSING) -> WorkflowHandle[Any, Any]:
        """A new run is indexed under `state`. Guessing its last one right saves the run an update."""
        if self.searchable:
            try:
                return await self._start(target, _attributes(target, state))
            except RPCError as error:
                if (
                    error.status is not RPCStatusCode.INVALID_ARGUMENT
                    or "search attribute" not in error.message
                ):
                    raise
            if self.searchable:
                self.searchable = False
                log.warning(
                    "search attributes are not registered, so runs cannot be filtered by them",
                    remedy=f"register {keys.SEARCH_KIND}, {keys.SEARCH_NAMESPACE} and {keys.SEARCH_STATE} "
                    "as Keyword with `temporal operator search-attribute create`, then restart the watcher",
                )
        return await self._start(target, None)

    async def _start(
        self, target: Target, attributes: TypedSearchAttributes | None
    ) -> WorkflowHandle[Any, Any]:
        return await self.client.start_workflow(
            target.workflow_type,
            target.ref.as_input(),
            id=target.workflow_id,
            task_queue=self.settings.queue_for(target.system),
            task_timeout=TASK_TIMEOUT,
            start_signal=keys.SIGNAL,
            search_attributes=attributes,
            static_summary=as_markdown(f"{target.workflow_type} {target.ref}"),
            rpc_timeout=_RPC_TIMEOUT,
        )


def _attributes(target: Target, state: State) -> TypedSearchAttributes:
    values = {
        keys.SEARCH_KIND: target.workflow_type,
        keys.SEARCH_NAMESPACE: target.ref.namespace,
        keys.SEARCH_STATE: state.value,
    }
    return TypedSearchAttributes(
        [
            SearchAttributePair(SearchAttributeKey.for_keyword(key), value)
            for key, value in values.items()
            if value
        ]
    )
