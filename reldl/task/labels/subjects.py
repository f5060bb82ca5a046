"""Subjects: what several rows share, but new rows will not. A patient is one, and a zip code is not.

Without time, a subject with rows in two splits lets the model recognise it instead of predicting for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from reldl.data.discovery.words import IDENTIFIERS, singular, vocabulary, words
from reldl.data.schema import Link
from reldl.data.snapshot.keys import at_parents
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.kinds.arrays import Array
from reldl.task.labels.duplicates import originals
from reldl.task.labels.repeats import Repeats, label_measures
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error, unknown

_INDIVIDUALS = vocabulary(
    """animal applicant borrower child client cliente customer donor employee household individual kunde member
    paciente participant participante patient paziente person persona personne proband respondent speaker student
    subj subject sujet sujeto user usuario utilisateur volunteer"""
)
_CATEGORIES = vocabulary(
    """area borough brand cap categoria categorie category cep ciudad city class country county department
    district genre kategorie kind lat latitude lng lon long longitude make marca marque model month municipality
    neighborhood neighbourhood ort pays plz postal postcode postleitzahl province region sector segment stadt state
    suburb tipo town typ type ville year zip zipcode zone"""
)
_IDS = IDENTIFIERS - vocabulary("cd code")
_STEM = r"^(\S+)[_/.-]\pL*\d+(?:\.\pL\w{1,3})?$"
"""The subject in the name of one of its recordings, such as S01 in `S01_take3.wav`."""

_FEWEST_SUBJECTS = 7
"""With fewer, some split gets none."""
_FEWEST_UNNAMED = 20
"""Fewer groups are categories, unless a name says otherwise."""
_FEWEST_REPEATED = 0.1
_PLACEHOLDER_SHARE = 0.2
"""An id that more of the rows have stands for "unknown"."""
_SOMEWHAT_ALIKE = 0.1
_MUCH_ALIKE = 0.3
_MOSTLY_ALIKE = 0.6
_ALL_ALIKE = 0.97
_SMALL_GROUP = 10
_MIDDLING_GROUP = 20
_LARGE_GROUP = 50
_LEAST_LIFT = 2
_REPEATS_KEPT = 0.9
_MOST_JUDGED = 50_000
_MOST_CANDIDATES = 12
_MOST_TRAITS = 48


@dataclass(frozen=True)
class Subjects:
    """The subjects of some rows."""

    columns: tuple[str, ...]
    """What tells them apart."""
    groups: Array
    """For each row, a number for its subject, or -1 if it has none."""
    evidence: str | None = None
    """Why they were taken for subjects, as a clause. None if the task says so."""

    def __len__(self) -> int:
        return len(np.unique(self.groups[self.groups >= 0]))

    @property
    def guess(self) -> str | None:
        """What reldl took for subjects and why, unless the task named them."""
        if self.evidence is None:
            return None
        columns = " and ".join(map(repr, self.columns))
        return (
            f"Rows that share {columns} were kept in one split, as {len(self):,} subjects: {self.evidence}."
        )


class _Candidate(NamedTuple):
    """A link or a column that repeats."""

    columns: tuple[str, ...]
    cells: pl.Series
    name: str
    """With that of any parent table."""
    link: Link | None = None
    """The link to a table of its own, from the entity or from its parent."""


class _Finding(NamedTuple):
    is_named: bool
    has_id: bool
    likeness: float
    subjects: Subjects


def find_subjects(task: TaskSpec, snapshot: Snapshot, rows: Array, labels: pl.Series) -> Subjects | None:
    """Those of the labelled `rows`: as the task says, or else whatever the rows suggest that may be one."""
    if task.split_by is False or not len(rows):
        return None
    if task.split_by:
        return _declared(task.split_by, snapshot.frames[task.entity], rows)
    table = _Table(task, snapshot, rows, labels)
    findings = [finding for candidate in table.candidates() if (finding := table.judge(candidate))]
    if not findings:
        return None
    best = max(findings, key=lambda finding: finding[:3])
    # Where a patient has several stays, keeping each stay together is not enough.
    wider = [other for other in findings if _contains(other, best)]
    subjects = min([best, *wider], key=lambda finding: len(finding.subjects)).subjects
    # Mere copies of rows are kept together anyway, and leave no doubt to report.
    has_subject = subjects.groups >= 0
    copies = Repeats(originals(task, snapshot, rows)[has_subject])
    return None if copies.pairs >= Repeats(subjects.groups[has_subject]).pairs else subjects


def _contains(outer: _Finding, inner: _Finding) -> bool:
    if inner.is_named or not outer.has_id or outer.likeness < inner.likeness / 2:
        return False
    return Repeats(inner.subjects.groups).determines(Repeats(outer.subjects.groups))


def _declared(columns: tuple[str, ...], frame: pl.DataFrame, rows: Array) -> Subjects:
    for column in columns:
        if column not in frame.columns:
            raise unknown("column", column, frame.columns, "`split_by`")
    subjects = Subjects(columns, _groups([frame[column].gather(rows) for column in columns]))
    count = len(subjects) + (subjects.groups < 0).sum()
    if count < _FEWEST_SUBJECTS:
        raise Error(
            f"`split_by` is {list(columns)}, by which the labelled rows form only {count} groups. Training, "
            f"validation and testing need at least {_FEWEST_SUBJECTS}. Name a column with more values, or leave it out."
        )
    return subjects


def _groups(columns: list[pl.Series]) -> Array:
    """A number for each combination of values, or -1 where all are missing."""
    repeats = Repeats.of(columns[0])
    for cells in columns[1:]:
        repeats &= Repeats.of(cells)
    is_missing = np.all([cells.is_null().to_numpy() for cells in columns], axis=0)
    return np.where(is_missing, -1, repeats.groups)


class _Table:
    """The labelled rows of the entity table, without the columns that the label may be read from."""

    def __init__(self, task: TaskSpec, snapshot: Snapshot, rows: Array, labels: pl.Series) -> None:
        self._snapshot = snapshot
        self._rows = rows
        self._measures = label_measures(labels)
        declared = snapshot.schema[task.entity]
        outcomes = set(task.labeler.outcome_columns(snapshot, task.entity).get(task.entity, ()))
        self._links = [link for link in sorted(declared.links) if link.name not in outcomes]
        # Whoever asks for edges between rows that share a column expects new rows to share it too.
        taken = {
            *outcomes,
            *chain(*declared.shared),
            *(column for link in declared.links for column in link.columns),
        }
        self._frame = snapshot.frames[task.entity]
        self._kinds = {name: column_type.kind for name, column_type in declared.types.items()}
        counts = {
            cells.name: cast(int, cells.hash().approx_n_unique())
            for cells in self._frame
            if cells.name not in taken and not cells.dtype.is_nested()
        }
        # Columns with many values say most. One that hardly repeats says nothing.
        most = (1 - _FEWEST_REPEATED / 2) * self._frame.height
        repeating = [name for name, count in counts.items() if 1 < count < most]
        self._columns = sorted(repeating, key=lambda name: (not _is_id(name), -counts[name], name))
        self._row_names = sorted(
            name for name, count in counts.items() if count >= most and self._frame[name].dtype == pl.String
        )

    def candidates(self) -> Iterator[_Candidate]:
        """The parents, the grandparents, the columns with most values, and the stems of the rows' names."""
        snapshot = self._snapshot
        for link in self._links:
            parents = snapshot.parents(link)[self._rows]
            keys = _groups([self._frame[column].gather(self._rows) for column in link.columns])
            own_table = None if snapshot.schema[link.parent].derived else link
            yield _Candidate(link.columns, _as_cells(keys), link.name, own_table)
            for onward in sorted(snapshot.schema[link.parent].links):
                grandparents = at_parents(snapshot.parents(onward), parents, -1, -1)
                yield _Candidate(
                    (f"{link.parent}.{onward.name}",), _as_cells(grandparents), onward.name, onward
                )
        for name in self._columns[:_MOST_CANDIDATES]:
            yield _Candidate((name,), self._frame[name].gather(self._rows), name)
        for name in self._row_names[:_MOST_CANDIDATES]:
            stems = self._frame[name].gather(self._rows).str.extract(_STEM)
            yield _Candidate((f"{name}, less its last part",), stems, name)

    def judge(self, candidate: _Candidate) -> _Finding | None:
        """The subjects that the candidate stands for, if it may stand for any."""
        names = [candidate.name, *([candidate.link.parent] if candidate.link else [])]
        if any(map(_names_a_category, names)):
            return None
        groups = _without_placeholders(_groups([candidate.cells]))
        judged = _whole_groups(groups)
        repeats = Repeats(groups[judged])
        if (
            len(repeats) < _FEWEST_SUBJECTS
            or repeats.repeated_share * (groups >= 0).mean() < _FEWEST_REPEATED
        ):
            return None
        measures = [values[judged] for values in self._measures]
        if any(map(_names_an_individual, names)):
            subjects = Subjects(candidate.columns, groups, "its name is that of an individual")
            return _Finding(True, True, repeats.likeness(measures), subjects)
        if len(repeats) < _FEWEST_UNNAMED:
            return None

        others = {
            name: Repeats.of(self._frame[name].gather(self._rows[judged]))
            for name in self._columns[:_MOST_TRAITS]
            if name not in candidate.columns
        }
        # A district's mean income is one more name for the district.
        if any(_names_a_category(name) and other.determines(repeats) for name, other in others.items()):
            return None
        has_id = candidate.link is not None or _is_id(candidate.name)
        likeness = repeats.likeness(measures)
        if evidence := self._evidence(candidate, repeats, likeness, others):
            return _Finding(False, has_id, likeness, Subjects(candidate.columns, groups, evidence))
        if has_id or candidate.name not in self._columns:
            return None
        return self._block(candidate.name, repeats, others, measures)

    def _evidence(
        self, candidate: _Candidate, repeats: Repeats, likeness: float, others: dict[str, Repeats]
    ) -> str | None:
        """Why one link or column may be a subject. Unless its rows' labels are alike, it does not matter."""
        has_id = candidate.link is not None or _is_id(candidate.name)
        if likeness < _SOMEWHAT_ALIKE or _is_category(
            repeats, likeness, _LARGE_GROUP if has_id else _MIDDLING_GROUP
        ):
            return None
        if candidate.link:
            return f"it links to {candidate.link.parent!r}, and its rows have like labels"
        traits = [name for name, other in others.items() if repeats.determines(other)]
        # Categories within categories are usual, as a city within a state is.
        if len(traits) > 1 and any(self._kinds.get(name) == "number" for name in traits):
            return f"{traits[0]!r} and {traits[1]!r} are constant within it, and its rows have like labels"
        if _is_id(candidate.name):
            return "it is named as an id, and its rows have like labels"
        if likeness >= _ALL_ALIKE and repeats.typical_size <= _LARGE_GROUP:
            return "its rows have the same label"
        if likeness >= _MUCH_ALIKE and repeats.typical_size <= _SMALL_GROUP:
            return "each of its values has only a few rows, with like labels"
        return None

    def _block(
        self, first: str, repeats: Repeats, others: dict[str, Repeats], measures: list[Array]
    ) -> _Finding | None:
        """Subjects without an id: columns that repeat together, as a patient's age and height do."""
        columns = [first]
        most_values = len(repeats)
        for name, other in others.items():
            both = repeats & other
            goes_together = both.pairs >= _LEAST_LIFT * other.chance * repeats.pairs
            # A column that varies within a subject would leave many rows alone.
            if goes_together and both.repeated_share >= _REPEATS_KEPT * repeats.repeated_share:
                columns.append(name)
                most_values = max(most_values, len(other))
                repeats = both
        numbers = sum(self._kinds.get(name) == "number" for name in columns)
        # One code and its coarser categories, such as a zip code and its town, are no block.
        is_block = numbers > 1 or (numbers == 1 and len(repeats) > most_values)
        if not is_block or repeats.typical_size > _LARGE_GROUP:
            return None
        likeness = repeats.likeness(measures)
        if likeness < _MUCH_ALIKE or _is_category(repeats, likeness, _MIDDLING_GROUP):
            return None
        groups = _groups([self._frame[name].gather(self._rows) for name in columns])
        evidence = "these columns repeat together, in rows that have like labels"
        return _Finding(False, False, likeness, Subjects(tuple(columns), groups, evidence))


def _is_category(repeats: Repeats, likeness: float, most_rows: int) -> bool:
    """Whether rows fell into large groups as by chance, and differ within them, as the houses of a district do."""
    # Sizes that are more even than chance makes them show that rows were collected group by group.
    is_planned = repeats.sizes.var() < repeats.sizes.mean() / 2
    return repeats.typical_size > most_rows and likeness < _MOSTLY_ALIKE and not is_planned


def _as_cells(groups: Array) -> pl.Series:
    cells = pl.Series(groups)
    return cells.set(cells < 0, None)


def _without_placeholders(groups: Array) -> Array:
    sizes = np.bincount(groups + 1)
    return np.where(sizes[groups + 1] > _PLACEHOLDER_SHARE * len(groups), -1, groups)


def _whole_groups(groups: Array) -> Array:
    """The positions of the rows that have a group. Of many rows, those of a sample of the groups."""
    count = int(groups.max()) + 1
    stride = min(len(groups) // _MOST_JUDGED, count // (10 * _FEWEST_UNNAMED)) + 1
    return np.flatnonzero((groups >= 0) & (groups % stride == 0))


def _nouns(name: str) -> list[str]:
    return [singular(word) for word in words(name) if word not in IDENTIFIERS and not word.isdigit()]


def _is_id(name: str) -> bool:
    return not _IDS.isdisjoint(words(name)[-1:]) or _names_an_individual(name)


def _names_an_individual(name: str) -> bool:
    """`patient` and `id_patient` do, but `patient_age` does not."""
    nouns = _nouns(name)
    return len(nouns) == 1 and nouns[0].removesuffix("id") in _INDIVIDUALS | set(map(singular, _INDIVIDUALS))


def _names_a_category(name: str) -> bool:
    return not _CATEGORIES.isdisjoint([*_nouns(name), *words(name)])
