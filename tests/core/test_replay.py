"""A change to workflow code that would strand an open run fails here."""

import json
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from resources import registry
from worker import workflow_runner, workflows_of
from workflows.dry_run import DryRun

FILES = sorted(Path(__file__).parents[1].glob("*/histories/*.json"))


def workflows():
    return [DryRun, *(each for name in registry.NAMES for each in workflows_of(name))]


def load(file):
    recorded = json.loads(file.read_text())
    return WorkflowHistory.from_json(recorded.pop("workflowId"), recorded)


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


def is_open(history):
    return not history.events[-1].WhichOneof("attributes").startswith("workflow_execution_")


async def replay(history):
    replayer = Replayer(
        workflows=workflows(), workflow_runner=workflow_runner(), data_converter=pydantic_data_converter
    )
    return (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parents[1].name}/{file.stem}")
async def test_a_recorded_history_replays(file):
    assert await replay(load(file)) is None


def test_every_workflow_type_has_a_history_and_every_system_one_caught_mid_wait():
    histories = [load(file) for file in FILES]
    assert {type_of(each) for each in histories} == {
        each.__temporal_workflow_definition.name for each in workflows()
    }
    assert {type_of(each) for each in histories if is_open(each)} >= {
        registry.system(name).workflow_type for name in registry.NAMES
    }


async def test_a_history_that_the_code_would_not_make_is_caught():
    history = next(each for each in map(load, FILES) if type_of(each) == "AKSCluster")
    scheduled = next(
        each for each in history.events if each.HasField("activity_task_scheduled_event_attributes")
    )
    scheduled.activity_task_scheduled_event_attributes.activity_type.name = "AKSCluster.SomethingElse"
    assert isinstance(await replay(history), NondeterminismError)
