"""Kinds of feature noise. Each maps the M noisy nodes' rows, at a rate p in (0, 1], to damaged rows."""

import torch
from torch import Tensor

from denoise_core.noise.draws import Draws


def corrupt(x_MF: Tensor, p: float, draws: Draws) -> Tensor:
    """The thesis's corruption: draw u per entry and, where u < p, add u."""
    u_MF = draws.uniform("entries", *x_MF.shape)
    return x_MF.addcmul(u_MF, u_MF < p)


def blank(x_MF: Tensor, p: float, draws: Draws) -> Tensor:
    """Set each entry to 0 with probability p."""
    return x_MF.masked_fill(draws.uniform("entries", *x_MF.shape) < p, 0)


def corrupt_uniform(x_MF: Tensor, p: float, draws: Draws) -> Tensor:
    """With probability p, add an independent U(0, 1) to an entry."""
    return x_MF.addcmul(draws.uniform("amounts", *x_MF.shape), draws.uniform("entries", *x_MF.shape) < p)


def gaussian(x_MF: Tensor, p: float, draws: Draws) -> Tensor:
    """Add normal noise to every entry, with a standard deviation of 3p times that of its column."""
    normal_MF = torch.special.ndtri(draws.uniform("amounts", *x_MF.shape).clamp(min=2**-25))
    return x_MF.addcmul(normal_MF, 3 * p * x_MF.std(0, correction=0))


def missing_rows(x_MF: Tensor, p: float, draws: Draws) -> Tensor:
    """Set each whole row to 0 with probability p."""
    return x_MF.masked_fill(draws.uniform("rows", len(x_MF), 1) < p, 0)
