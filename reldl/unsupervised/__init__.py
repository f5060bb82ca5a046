"""What a database can say about itself, without labels."""

from reldl.unsupervised.imputing import impute
from reldl.unsupervised.strangeness import anomalies

__all__ = ["anomalies", "impute"]
