"""Training and scoring on the workers of a Ray cluster. Ray is imported only once `workers` is given."""

from reldl.models.distributed.cluster import Workers

__all__ = ["Workers"]
