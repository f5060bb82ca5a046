"""The estimators that `fit` and `load` know, by name."""

from itertools import chain, count
from typing import TypeVar

from reldl.models.estimators.base import Estimator, Estimators
from reldl.utils.errors import Error, unknown

ESTIMATORS: dict[str, type[Estimator]] = {}

_AUTO = ("sage", "trees")
_RESERVED = (
    *("auto", "model", "entities", "cutoffs", "labels", "weights"),
    *("constant", "previous_label", "entity_trees", "popularity", "own_history"),
)
"""An evaluation has a column for each member, beside its own columns and those of the baselines."""

_EstimatorType = TypeVar("_EstimatorType", bound=type[Estimator])


def register_estimator(estimator: _EstimatorType) -> _EstimatorType:
    """A class decorator, after which `fit` takes the estimator as `model`, and `load` reads it."""
    name = getattr(estimator, "name", None)
    if not isinstance(name, str) or not name.isidentifier():
        raise Error(f"{estimator.__name__} needs a `name` of letters, digits and underscores.")
    # The same class comes again when a notebook's cell is run twice.
    holder = ESTIMATORS.get(name, estimator)
    is_same_class = (holder.__module__, holder.__qualname__) == (estimator.__module__, estimator.__qualname__)
    if name in _RESERVED or not is_same_class:
        raise Error(f"The name {name!r} is taken. Give {estimator.__name__} another `name`.")
    ESTIMATORS[name] = estimator
    return estimator


def registered_estimator(name: str) -> type[Estimator]:
    """The estimator that a model file names."""
    if name not in ESTIMATORS:
        raise Error(
            f"This model has a member of the estimator {name!r}, and a model file holds no code. Import the "
            "module that registers it, and then load the model."
        )
    return ESTIMATORS[name]


def read_estimators(model: object, ranking: bool) -> Estimators:
    """The members that `fit`'s `model` asks for. A second of one estimator is "trees_2", and so on."""
    listed = list(model) if isinstance(model, list | tuple) else [model]
    if not listed:
        raise Error('`model` is an empty list. Give at least one member, as in ["sage", "trees"].')
    estimators: Estimators = {}
    for given in listed:
        for estimator in _estimators_for(given, ranking):
            estimators[_free_name(estimator.name, estimators)] = estimator
    _check_own_objects(estimators)
    return estimators


def _free_name(name: str, taken: Estimators) -> str:
    numbered = (f"{name}_{number}" for number in count(2))
    return next(candidate for candidate in chain([name], numbered) if candidate not in taken)


def _estimators_for(given: object, ranking: bool) -> list[Estimator]:
    for registered in ESTIMATORS.values():
        if estimator := registered.from_argument(given):
            return [estimator]
    if isinstance(given, Estimator):
        raise Error(
            f"{type(given).__name__} is not registered, so its model could not be loaded. Give it a `name` of "
            "its own, and decorate it with `register_estimator`."
        )

    presets: Estimators = {}
    for registered in ESTIMATORS.values():
        for name, preset in registered.presets(ranking).items():
            presets.setdefault(name, preset)  # Registering an estimator never changes what a name means.
    if not isinstance(given, str) or given not in ("auto", *presets):
        raise unknown("model", given, ["auto", *presets])
    names = _AUTO if given == "auto" else [given]
    return [presets[name] for name in names]


def _check_own_objects(estimators: Estimators) -> None:
    """`load` takes one object for each option, and so could not restore two."""
    seen: dict[str, object] = {}
    for estimator in estimators.values():
        for option, value in estimator.own.items():
            if seen.setdefault(option, value) != value:
                raise Error(
                    f"Two members have different objects of your own as `{option}`, and `load` takes only "
                    "one. Give them the same one, or fit a model for each."
                )
