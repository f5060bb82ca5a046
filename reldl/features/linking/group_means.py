"""Sums and means over a row's group that leave the row itself out."""

from dataclasses import dataclass

import numpy as np

from reldl.utils.jit import Array


@dataclass(frozen=True)
class OtherMembers:
    """For each of some rows, the other members of its group. No pair of rows is ever listed.

    Attributes:
        members: Each member's index in the values that will be summed.
        member_groups: Each member's group id.
        groups: The group id of each row that is asked about.
        own: Each such row's own index in the values, or -1 if it is no member.
    """

    members: Array
    member_groups: Array
    groups: Array
    own: Array

    def sums(self, values: Array) -> Array:
        """Over the other members, and 0 where there are none."""
        totals = np.bincount(self.member_groups, values[self.members], self.groups.max(initial=0) + 1)
        sums: Array = totals[self.groups] - np.where(self.own >= 0, values[self.own], 0.0)
        return sums

    def means(self, values: Array) -> Array:
        """Of the other members' values that are not NaN, and NaN where there are none."""
        counts = self.sums(1.0 - np.isnan(values))
        means: Array = self.sums(np.nan_to_num(values)) / np.where(counts > 0, counts, np.nan)
        return means
