"""What a database can say about itself, without labels."""

from reldl.models.unsupervised.anomalies import anomalies
from reldl.models.unsupervised.imputing import impute

__all__ = ["anomalies", "impute"]
