"""The ServiceAccounts that operators run under in tests."""

from resources import rbac, registry
from tests.harness import eventually, unique


def service_account(stack, systems):
    """A hub client with these systems' rights and no others."""
    rules = [*rbac.COMMON, *(rule for name in systems for rule in rbac.rules(registry.system(name)))]
    rules = [rule.manifest() for rule in rules]
    account = stack.hub.service_account(unique("operator"), stack.env["POD_NAMESPACE"], rules)
    eventually(lambda: account.request("GET", "/apis"))
    return account
