"""Edge repairs. To add one, write its file and name it here."""

from collections.abc import Iterable

from denoise_core.damage import Cell, Damage
from denoise_core.registry import Registry
from denoise_core.repairs.base import Repair
from denoise_core.repairs.drop import Drop
from denoise_core.repairs.edits import Edits, record
from denoise_core.repairs.marginalized import Marginalized
from denoise_core.repairs.prune import Prune

REPAIRS: Registry[type[Repair]] = Registry(
    "edge repair",
    {
        "prune": Prune,
        "drop": Drop,
        "marginalized": Marginalized,
    },
    Repair,
)


def plan_repair(name: str, damage: Damage, cells: Iterable[Cell]) -> tuple[Repair, Edits]:
    """Fit a repair and run it on every distinct cell."""
    repair = REPAIRS[name]().fit(damage.graph, damage.seed)
    edits: Edits = {}
    for cell in {(cell.feature_key, cell.edge_key): cell for cell in cells}.values():
        topology = damage.topology(cell)
        edits |= record(cell, topology, repair(damage.features(cell), topology, damage.seed))
    return repair, edits
