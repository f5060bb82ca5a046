"""Whether the data that a model scores is still like the data that it learnt from."""

from reldl.monitoring.rhythm import StalledFeedWarning

__all__ = ["StalledFeedWarning"]
