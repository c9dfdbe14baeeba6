"""The one place where a system is registered.

Everything else finds a system by its name: `resources.<name>.system`, `activities.<name>.driver`,
`workflows.<name>` and `starter.routes.<name>`. Only the systems in use are imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from resources.system import System

NAMES = ("aks", "dr_peering", "reflector", "vsphere_zone", "bootstrap_blob")


def system(name: str) -> "System":
    found: System = import_module(f"resources.{name}.system").SYSTEM
    return found
