"""A linear guess at one number from whichever others are present, which trees' steps only approach."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reldl.utils.jit import Array

_ROUNDS = 8
_AT_ONCE = 4096


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution of fewer than 63 columns, fitted by expectation maximisation."""

    centres: Array
    scales: Array
    covariance: Array

    @classmethod
    def fit(cls, table: Array) -> Self:
        table = table[:_AT_ONCE].astype(np.float64)
        known = np.ma.masked_invalid(table)
        centres, scales = known.mean(0).filled(0), known.std(0).filled(1)
        scales[scales == 0] = 1
        prior = np.eye(table.shape[1])
        covariance = prior
        for _ in range(_ROUNDS):
            filled, doubt = _completed((table - centres) / scales, covariance)
            shift = filled.mean(0)
            centres, filled = centres + shift * scales, filled - shift
            covariance = (filled.T @ filled + doubt + prior) / (len(table) + 1)
        return cls(centres, scales, covariance)

    def last_given(self, others: Array) -> Array:
        """The expected value of the last column."""
        table = (np.column_stack([others, np.full(len(others), np.nan)]) - self.centres) / self.scales
        parts = (table[i : i + _AT_ONCE] for i in range(0, max(len(table), 1), _AT_ONCE))
        found = np.concatenate([_completed(x, self.covariance)[0][:, -1] for x in parts])
        expected: Array = self.centres[-1] + self.scales[-1] * found
        return expected


def _completed(table: Array, covariance: Array) -> tuple[Array, Array]:
    """The rows with their gaps at the expected values, and the sum of the gaps' covariances."""
    present, width = ~np.isnan(table), table.shape[1]
    _, firsts, patterns, counts = np.unique(
        present @ (1 << np.arange(width)), return_index=True, return_inverse=True, return_counts=True
    )
    both = present[firsts, :, None] & present[firsts, None, :]
    gains = covariance @ (np.linalg.inv(np.where(both, covariance, np.eye(width))) * both)
    filled = np.einsum("nij,nj->ni", gains[patterns], np.nan_to_num(table))
    return filled, np.einsum("p,pij->ij", counts, covariance - gains @ covariance)
