import pytest

from devstack.azure import Control
from tests.aks.rig import FAST, Rig


@pytest.fixture(scope="session")
def azure(stack):
    return Control(stack.azure_url, stack.ca_file)


@pytest.fixture(scope="module")
def settings():
    return {}


@pytest.fixture(scope="module")
def operator(operators, settings):
    return operators.start("aks", env=FAST | settings)


@pytest.fixture
def rig(hub, azure, operator):
    made = Rig.make(hub, azure, operator.temporal)
    yield made
    # One that is left waiting would keep the operator busy for the rest of the module.
    hub.purge("AKSCluster", made.name, made.namespace)
