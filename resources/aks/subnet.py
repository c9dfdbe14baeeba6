"""The role that a cluster's identity needs on its subnet."""

from resources.aks.actions import GrantSubnet, RevokeSubnet
from resources.aks.facts import Facts
from resources.plan import Action


def changes(facts: Facts) -> list[Action]:
    wanted, recorded = facts.wanted_grant, facts.record.grant
    if recorded and recorded != wanted:
        return [RevokeSubnet(grant=recorded), *([GrantSubnet(grant=wanted)] if wanted else [])]
    in_place = recorded and (facts.assigned or facts.record.granted_elsewhere)
    return [GrantSubnet(grant=wanted)] if wanted and not in_place else []
