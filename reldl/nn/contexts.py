"""Reading the contexts that `reldl.features.graph.context` writes."""

from torch import Tensor

from reldl.data.schema import Link, Schema
from reldl.features.graph.context import AGE_STEPS, PER_LINK, child_links

AGE_WIDTH = AGE_STEPS


def ages_in(context: Tensor) -> Tensor:
    """`[visits, AGE_WIDTH]`, for a table with a clock."""
    return context[:, -AGE_WIDTH:]


def count_column(schema: Schema, link: Link) -> int:
    """Where the parent's context counts its children along the link."""
    return 1 + PER_LINK * child_links(schema, link.parent).index(link)


def counts_in(context: Tensor, column: int) -> Tensor:
    """How many children each visit may see, sampled or not."""
    return (3 * context[:, column]).expm1()
