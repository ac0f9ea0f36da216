"""A multilayer perceptron: h W + b, blind to the links."""

from denoise_core.backbones.stack import Stack
from denoise_core.sparse import Csr
from denoise_core.topology import Topology


class Mlp(Stack):
    row_wise = True

    def operators(self, topology: Topology) -> list[Csr | None]:
        return [None]
