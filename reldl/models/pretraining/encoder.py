"""A pretrained encoder, and its file."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from typing import Any, Self

from reldl.data.schema import Schema
from reldl.features.aggregates.features import Feature
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.context import child_links
from reldl.features.graph.sampler import plan_hops
from reldl.models.pretraining.transfer import transfer
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.scoring.frozen_encoder import FrozenEncoder
from reldl.models.scoring.pickling import load_bytes, saved_bytes
from reldl.models.training.tensor_files import Format
from reldl.nn.config import GNN
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.files import as_path
from reldl.utils.times import NEVER, show, to_datetime

_FORMAT = Format("pretrained encoder", version=2, mode=0o666, repair="Copy or save it again.")
_AGAIN = "Pretrain again, and give `pretrain` the task in place of the entity."


@dataclass(frozen=True, repr=False, eq=False)
class Pretrained:
    """A network that has learnt without labels. `pretrain` returns one, and `Pretrained.load` reads one.

    Pass it to `fit` in `plans.FineTune`, to start a network from its weights, or in `plans.Frozen`, to add its
    outputs to the features.

    Examples:
        >>> encoder = reldl.pretrain(db, "customers", until="2023-07-01", model=reldl.GNN(max_steps=10))
        >>> encoder.until.date()
        datetime.date(2023, 7, 1)
        >>> model = reldl.fit(db, task, model=encoder.config, plans=[reldl.plans.FineTune(encoder)])
    """

    block: FrozenEncoder
    """The network, as a feature block. Files hold it under "stage"."""
    seen_until: int
    objectives: list[str]

    @property
    def until(self) -> datetime | None:
        """It has seen only rows from before this time; None in a database without time."""
        return None if self.seen_until == NEVER else to_datetime(self.seen_until)

    @property
    def config(self) -> GNN:
        """The network's settings, to pass to `fit` as `model` if they were not the default."""
        return self.block.gnn.config

    def save(self, path: str | PathLike[str]) -> None:
        """Write the encoder to one file, which holds no code. It replaces no file but another encoder.

        Args:
            path: Where to write it.

        Examples:
            >>> encoder = reldl.pretrain(db, task, model=reldl.GNN(max_steps=1))
            >>> encoder.save("customers.encoder")
        """
        _FORMAT.save(path, self._header, {})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an encoder that `save` wrote.

        Args:
            path: The file.

        Returns:
            The encoder, on the CPU.

        Examples:
            >>> encoder = reldl.pretrain(db, task, model=reldl.GNN(max_steps=1))
            >>> encoder.save("customers.encoder")
            >>> reldl.Pretrained.load("customers.encoder").until == encoder.until
            True
        """
        with _FORMAT.reading(as_path(path, "an encoder file")) as (document, _):
            block = FrozenEncoder.from_dict(document["stage"], Schema.from_dict(document["schema"]))
            return cls(block, document["until"], document["objectives"])

    def __getstate__(self) -> dict[str, Any]:
        return {"file": saved_bytes(self.save)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(load_bytes(self.load, state["file"])))

    def check_task(self, task: TaskSpec, declared: Schema, audited: Schema, first_held_out: int) -> None:
        """Refuse a fit whose held-out metrics the encoder could flatter."""
        pretrained_on = self.block.gnn.context
        if task.entity != pretrained_on.entity:
            raise Error(
                f"The encoder was pretrained on {pretrained_on.entity!r}, not on {task.entity!r}. {_AGAIN}"
            )
        if first_held_out < self.seen_until:
            seen = "of every time" if self.until is None else f"up to {show(self.seen_until)}"
            raise Error(
                f"The encoder has seen rows {seen}, so it knows what followed the validation cutoff "
                f"{show(first_held_out)}. Pretrain with that `until` or an earlier one, or choose later cutoffs."
            )
        for table in sorted(self.block.tables() & declared.tables.keys()):
            hidden = declared.inputs(table).keys() - audited.inputs(table).keys()
            hidden |= {column for column in declared[table].ignore if column in task.required_columns}
            if leaked := hidden & pretrained_on.schema.inputs(table).keys():
                raise Error(
                    f"The encoder has read {table}.{min(leaked)}, which this task's audit leaves out. {_AGAIN}"
                )

    def check_links(self, schema: Schema) -> None:
        """Refuse a schema under which the network would have other layers."""
        context = self.block.gnn.context
        depth = len(self.config.neighbors)
        if _shape(schema, context.entity, depth) != _shape(context.schema, context.entity, depth):
            raise Error(f"The links or clocks near {context.entity!r} are not those of the encoder. {_AGAIN}")

    def readable(self, schema: Schema) -> list[Feature]:
        """Those of its aggregates that can be computed under a schema."""
        before = self.block.gnn.context.schema

        def is_same(feature: Feature) -> bool:
            table = feature.path.table
            column = feature.measure.column or ""
            if not feature.path.links.issubset(schema.links):
                return False
            return schema.inputs(table).get(column) == before.inputs(table).get(column)

        return list(filter(is_same, self.block.reads))

    def adapt(self, fresh: FittedGNN, features: Sequence[Feature]) -> FittedGNN:
        """A network like an untrained one that reads `features`, with what the encoder knows of its inputs."""
        learnt = self.block.gnn
        encodings = {}
        for table, encoding in fresh.encodings.items():
            columns = dict(encoding.columns)
            for column, old in learnt.encodings[table].columns.items():
                if type(columns.get(column)) is type(old):
                    columns[column] = old
            encodings[table] = TableEncoding(columns)
        # Windows stretch with the horizon, and then their values need new scales.
        known = {}
        if fresh.context.unit == learnt.context.unit:
            known = dict(zip(self.block.reads, learnt.scales, strict=True))
        scales = [known.get(feature, scale) for feature, scale in zip(features, fresh.scales, strict=False)]
        adapted = replace(fresh, encodings=encodings, scales=scales)
        transfer(learnt, self.block.reads, adapted, features)
        return adapted

    def __repr__(self) -> str:
        """It tells encoders apart, since it names a checkpoint's work."""
        digest = hashlib.sha256(json.dumps(self._header).encode()).hexdigest()[:12]
        when = f" until {show(self.seen_until)}" if self.until else ""
        return (
            f"<encoder {digest} of {self.block.gnn.context.entity!r}, on {', '.join(self.objectives)}{when}>"
        )

    @cached_property
    def _header(self) -> dict[str, Any]:
        return {
            "schema": self.block.gnn.context.schema.to_dict(),
            "stage": self.block.to_dict(),
            "until": self.seen_until,
            "objectives": self.objectives,
        }


def _shape(schema: Schema, entity: str, depth: int) -> object:
    """All of a schema but its columns that decides a network's weights."""
    hops = plan_hops(schema, entity, depth + 1)
    # The outermost tables gather no messages, but count their children.
    counted = {table: child_links(schema, table) for table in hops[-1]}
    return hops[:-1], counted, [schema[table].is_timed for table in counted]
