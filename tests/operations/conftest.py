import pytest

from tests.cli.shell import Shell


@pytest.fixture(scope="module")
def perdure(stack, operators):
    return Shell.of(stack, operators.temporal)
