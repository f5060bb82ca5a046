"""How good predictions are."""

from reldl.metrics.scores import measure

__all__ = ["measure"]
