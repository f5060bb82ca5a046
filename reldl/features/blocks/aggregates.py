"""Exact aggregates as a block of features."""

from collections.abc import Iterator, Mapping

from reldl.data.schema import Schema
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import AGGREGATES, Feature, candidates, fits_schema
from reldl.features.blocks.base import FeatureBlock, FeatureRequest, TrainingRows, register_block
from reldl.utils.jit import Array


@register_block
class ExactAggregates(FeatureBlock):
    """An entity's own cells, those of its parents, and counts, means and so on of all the rows below them."""

    name = AGGREGATES
    is_open_ended = True

    def candidates(self, training: TrainingRows) -> Iterator[Feature]:
        return candidates(training.point_in_time, training.task.entity, training.until)

    def fill(self, out: Array, features: Mapping[int, Feature], request: FeatureRequest) -> None:
        Aggregator(request.point_in_time).fill(out, features, request.seeds, request.unit)

    def can_compute(self, feature: Feature, schema: Schema) -> bool:
        return fits_schema(feature, schema)
