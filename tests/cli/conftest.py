import pytest

from tests.cli.shell import Shell
from tests.operations.fleet import QUICK, SYSTEMS, Fleet


@pytest.fixture(scope="module")
def perdure(stack, operators):
    return Shell.of(stack, operators.temporal)


@pytest.fixture(scope="module")
def operator(operators):
    return operators.start(*SYSTEMS, env=QUICK, wait=False)


@pytest.fixture(scope="module")
def fleet(stack, operator):
    return Fleet(stack).create().settle()
