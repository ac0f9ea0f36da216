"""What a case is given: a graph, and the fitted models that cases share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import denoise_core as core
from benchmarks.graphs import Subject
from benchmarks.timing import Result

KINDS = ("corrupt", "blank")
BRIEF = core.Recipe.parse({"epochs": 20, "embedding": {"walks": 2, "length": 20, "context": 10, "epochs": 1}})
"""Long enough to learn something. Times grow in proportion to the epochs."""


@dataclass(frozen=True)
class Bench(Subject):
    overrides: tuple[str, ...] = ()
    """Changes to each search space that is launched."""

    @cached_property
    def backbone(self) -> Callable[[str], core.Backbone]:
        return cache(lambda name: core.train_backbone(name, self.graph, BRIEF))


Case = Callable[[Bench], Result]


def grid(*levels: int) -> list[core.Cell]:
    return [core.Cell(*cell) for cell in product(KINDS, levels, KINDS, levels)]
