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
        centres = known.mean(0).filled(0)
        scales = known.std(0).filled(1)
        scales[scales == 0] = 1
        prior = np.eye(table.shape[1])
        covariance = prior
        for _ in range(_ROUNDS):
            filled, gap_covariance = _completed((table - centres) / scales, covariance)
            shift = filled.mean(0)
            centres = centres + shift * scales
            filled = filled - shift
            covariance = (filled.T @ filled + gap_covariance + prior) / (len(table) + 1)
        return cls(centres, scales, covariance)

    def last_given(self, others: Array) -> Array:
        """The expected value of the last column."""
        table = (np.column_stack([others, np.full(len(others), np.nan)]) - self.centres) / self.scales
        parts = []
        for start in range(0, max(len(table), 1), _AT_ONCE):
            filled, _ = _completed(table[start : start + _AT_ONCE], self.covariance)
            parts.append(filled[:, -1])
        expected: Array = self.centres[-1] + self.scales[-1] * np.concatenate(parts)
        return expected


def _completed(table: Array, covariance: Array) -> tuple[Array, Array]:
    """The rows with their gaps at the expected values, and the sum of the gaps' covariances."""
    present = ~np.isnan(table)
    width = table.shape[1]
    # Rows with the same gaps share one regression of the missing columns on the present ones.
    bit_patterns = present @ (1 << np.arange(width))
    _, firsts, patterns, counts = np.unique(
        bit_patterns, return_index=True, return_inverse=True, return_counts=True
    )
    both_present = present[firsts, :, None] & present[firsts, None, :]
    inverses = np.linalg.inv(np.where(both_present, covariance, np.eye(width))) * both_present
    coefficients = covariance @ inverses
    filled = np.einsum("nij,nj->ni", coefficients[patterns], np.nan_to_num(table))
    return filled, np.einsum("p,pij->ij", counts, covariance - coefficients @ covariance)
