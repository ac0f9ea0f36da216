"""Products of a CSR matrix with dense rows. N = nodes, F = features, E = stored entries."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True, eq=False)
class Csr:
    """A sparse matrix with `width` columns. Row i holds the entries `starts[i]` to `starts[i + 1]`."""

    starts: Tensor
    columns_E: Tensor
    values_E: Tensor
    width: int

    @classmethod
    def from_sorted(
        cls, rows_E: Tensor, columns_E: Tensor, values_E: Tensor, shape: tuple[int, int]
    ) -> "Csr":
        bounds = torch.arange(shape[0] + 1, device=rows_E.device, dtype=rows_E.dtype)
        starts = torch.searchsorted(rows_E, bounds, out_int32=True)
        return cls(starts, columns_E.int(), values_E, shape[1])

    def rows(self) -> Tensor:
        """The row of each stored entry."""
        return torch.repeat_interleave(self.starts.diff().long(), output_size=len(self.columns_E))

    def select(self, keep_N: Tensor) -> "Csr":
        """The rows where the mask is true."""
        kept_E = keep_N[self.rows()]
        starts = torch.cat([self.starts[:1], self.starts.diff()[keep_N].cumsum(0).int()])
        return Csr(starts, self.columns_E[kept_E], self.values_E[kept_E], self.width)

    def normalised(self) -> "Csr":
        """D^-1/2 A D^-1/2, for a symmetric matrix of ones."""
        scale_N = self.starts.diff().float().rsqrt()
        return Csr(self.starts, self.columns_E, scale_N[self.rows()] * scale_N[self.columns_E], self.width)

    @cached_property
    def transposed(self) -> "Csr":
        columns_E, order_E = self.columns_E.sort(stable=True)
        shape = (self.width, len(self.starts) - 1)
        return Csr.from_sorted(columns_E, self.rows()[order_E], self.values_E[order_E], shape)

    @cached_property
    def tensor(self) -> Tensor:
        shape = (len(self.starts) - 1, self.width)
        with warnings.catch_warnings(action="ignore"):  # Torch announces that CSR is in beta.
            return torch.sparse_csr_tensor(
                self.starts, self.columns_E, self.values_E, shape, check_invariants=False
            )

    def __matmul__(self, dense_NF: Tensor) -> Tensor:
        return _Product.apply(self, dense_NF)


class _Product(torch.autograd.Function):
    """Keeps the transpose between backward passes, where torch would build it for each."""

    @staticmethod
    def forward(ctx: Any, matrix: Csr, dense_NF: Tensor) -> Tensor:
        ctx.matrix = matrix
        dense_NF = dense_NF.detach().contiguous()
        if dense_NF.is_cuda:
            return matrix.tensor @ dense_NF
        # On a CPU this kernel is two to three times as fast as the sparse product.
        return embedding_bag(
            matrix.columns_E,
            dense_NF,
            matrix.starts,
            mode="sum",
            per_sample_weights=matrix.values_E.to(dense_NF.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, gradient_NF: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed @ gradient_NF
