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
    """What `pretrain` returns. Pass it to `fit` in `plans.FineTune` or `plans.Frozen`."""

    stage: FrozenEncoder
    seen_until: int
    objectives: list[str]

    @property
    def until(self) -> datetime | None:
        """It has seen only rows from before this time; None in a database without time."""
        return None if self.seen_until == NEVER else to_datetime(self.seen_until)

    @property
    def config(self) -> GNN:
        """The network's settings, to pass to `fit` as `model` if they were not the default."""
        return self.stage.gnn.config

    def save(self, path: str | PathLike[str]) -> None:
        """Write the encoder to one file, which holds no code. It replaces no file but another encoder."""
        _FORMAT.save(path, self._header, {})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an encoder that `save` wrote."""
        with _FORMAT.reading(as_path(path, "an encoder file")) as (document, _):
            stage = FrozenEncoder.from_dict(document["stage"], Schema.from_dict(document["schema"]))
            return cls(stage, document["until"], document["objectives"])

    def __getstate__(self) -> dict[str, Any]:
        return {"file": saved_bytes(self.save)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(load_bytes(self.load, state["file"])))

    def check_task(self, task: TaskSpec, declared: Schema, audited: Schema, first_held_out: int) -> None:
        """Refuse a fit whose held-out metrics the encoder could flatter."""
        ours = self.stage.gnn.frame
        if task.entity != ours.entity:
            raise Error(f"The encoder was pretrained on {ours.entity!r}, not on {task.entity!r}. {_AGAIN}")
        if first_held_out < self.seen_until:
            seen = "of every time" if self.until is None else f"up to {show(self.seen_until)}"
            raise Error(
                f"The encoder has seen rows {seen}, so it knows what followed the validation cutoff "
                f"{show(first_held_out)}. Pretrain with that `until` or an earlier one, or choose later cutoffs."
            )
        for table in sorted(self.stage.tables() & declared.tables.keys()):
            hidden = declared.inputs(table).keys() - audited.inputs(table).keys()
            hidden |= {x for x in declared[table].ignore if x in task.required_columns}
            for column in sorted(hidden & ours.schema.inputs(table).keys()):
                raise Error(
                    f"The encoder has read {table}.{column}, which this task's audit leaves out. {_AGAIN}"
                )

    def check_links(self, schema: Schema) -> None:
        frame, depth = self.stage.gnn.frame, len(self.config.neighbors)
        if _shape(schema, frame.entity, depth) != _shape(frame.schema, frame.entity, depth):
            raise Error(f"The links or clocks near {frame.entity!r} are not those of the encoder. {_AGAIN}")

    def readable(self, schema: Schema) -> list[Feature]:
        """Those of its summaries that can be computed under a schema."""
        before = self.stage.gnn.frame.schema

        def is_same(feature: Feature) -> bool:
            path, column = feature.path, feature.measure.column or ""
            links = {path.anchor.latest, path.anchor.parent, *path.down, path.up} - {None}
            return links <= set(schema.links) and (
                schema.inputs(path.table).get(column) == before.inputs(path.table).get(column)
            )

        return list(filter(is_same, self.stage.reads))

    def adapt(self, fresh: FittedGNN, features: Sequence[Feature]) -> FittedGNN:
        """A network like an untrained one that reads `features`, with what the encoder knows of its inputs."""
        learnt = self.stage.gnn
        encodings = {}
        for table, encoding in fresh.encodings.items():
            old = learnt.encodings[table].columns
            encodings[table] = TableEncoding(
                {x: old[x] if type(old.get(x)) is type(y) else y for x, y in encoding.columns.items()}
            )
        # Windows stretch with the horizon, and then their values need new scales.
        known = dict(zip(self.stage.reads, learnt.scales, strict=True))
        known = known if fresh.frame.unit == learnt.frame.unit else {}
        scales = [known.get(x, scale) for x, scale in zip(features, fresh.scales, strict=False)]
        adapted = replace(fresh, encodings=encodings, scales=scales)
        transfer(learnt, self.stage.reads, adapted, features)
        return adapted

    def __repr__(self) -> str:
        """It tells encoders apart, since it names a checkpoint's work."""
        digest = hashlib.sha256(json.dumps(self._header).encode()).hexdigest()[:12]
        when = f" until {show(self.seen_until)}" if self.until else ""
        return f"<encoder {digest} of {self.stage.gnn.frame.entity!r}, on {', '.join(self.objectives)}{when}>"

    @cached_property
    def _header(self) -> dict[str, Any]:
        return {
            "schema": self.stage.gnn.frame.schema.to_dict(),
            "stage": self.stage.to_dict(),
            "until": self.seen_until,
            "objectives": self.objectives,
        }


def _shape(schema: Schema, entity: str, depth: int) -> object:
    """All of a schema but its columns that decides a network's weights."""
    hops = plan_hops(schema, entity, depth + 1)
    into = {table: [x for x in found if x.from_children] for table, found in hops[-1].items()}
    return hops[:-1], into, [schema[table].is_timed for table in into]
