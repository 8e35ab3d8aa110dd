"""The options of the solver, the transformation and the explainer."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

from pyomo.common.config import Bool, ConfigDict, ConfigValue

from ..errors import InputError
from ..features import listing
from ..search import METHODS, NEAREST_METHODS, Settings

Validator = Callable[[Any], Any]


def _domain(wanted: str, test: Callable[[Any], bool]) -> Validator:
    def domain(value: Any) -> Any:
        if isinstance(value, bool) or not test(value):
            raise ValueError(f"it must be {wanted}")
        return value

    domain.domain_name = wanted  # type: ignore[attr-defined]
    return domain


def _number(least: float, below: float | None = None, kind: Any = Real) -> Validator:
    wanted = f"a {'whole ' * (kind is Integral)}number, at least {least:g}" + (f" and below {below:g}" if below else "")
    return _domain(wanted, lambda value: isinstance(value, kind) and value >= least and not (below and value >= below))


def _one_of(names: Iterable[str]) -> Validator:
    return _domain(f"one of {listing(names)}", lambda value: isinstance(value, str) and value in names)


def _declared(**options: tuple[Any, Validator | None, str]) -> ConfigDict:
    """Each option has a default, a domain and a description."""
    config = ConfigDict()
    for name, option in options.items():
        config.declare(name, ConfigValue(*option))
    return config


_SOLVER = None, None, "A Pyomo solver's name or instance. None picks HiGHS, or SCIP where the model needs it."
_TIME_LIMIT = 60, _number(0), "Seconds for the whole call. None means no limit."
_GAP = Settings.gap, _number(0), "The relative gap that counts as optimal."

SOLVE = _declared(
    solver=_SOLVER,
    method=("auto", _one_of(METHODS), "How to search."),
    time_limit=_TIME_LIMIT,
    gap=_GAP,
    solver_options=(
        None,
        _domain("a mapping", lambda value: isinstance(value, Mapping)),
        "Passed to the solver for each subproblem.",
    ),
    samples=(
        None,
        _number(1, kind=Integral),
        "How many polytopes 'sampling' draws. None draws until none is left or the time is up.",
    ),
    seed=(0, _number(0, kind=Integral), "The seed of all random choices."),
    n_jobs=(
        1,
        _domain("a whole number other than 0", lambda value: isinstance(value, Integral) and value != 0),
        "Workers for balls and subproblems, as in joblib: -1 is every core.",
    ),
    progress=(
        None,
        Bool,
        "Whether to show a progress bar. None shows one for long work, on a terminal or in a notebook.",
    ),
    warmstart=(
        False,
        Bool,
        "Start from the variables' present values. If they are a valid answer, none worse is returned.",
    ),
    tee=(False, Bool, "Log the incumbent and the bound as they change."),
    load_solutions=(
        True,
        Bool,
        "Load the answer into the model. Otherwise it is in the results, for model.solutions.load_from.",
    ),
)
TRANSFORM = _declared(
    targets=(None, None, "Blocks whose predictors and constraints are to be written. The default is all."),
    quadratic=(False, Bool, "Write l2 balls as exact quadratic constraints, for solvers that take them."),
    tolerance=(1e-4, _number(1e-9, 1), "Otherwise, how far inside each ball its linear form may lie, in radii."),
    margin=(1e-6, _number(0, 1), "How far a tree's input keeps from each threshold, as a share of its range."),
)
EXPLAIN = _declared(
    solver=_SOLVER,
    method=("auto", _one_of(NEAREST_METHODS), "How to search."),
    time_limit=_TIME_LIMIT,
    gap=_GAP,
    count=(1, _number(1, kind=Integral), "How many answers to find."),
    diversity=(0.01, _number(0, math.inf), "The least distance between any two answers."),
    max_changes=(None, _number(0, kind=Integral), "The most features that an answer may change."),
    constraints=(None, _domain("a function of the features", callable), "Gives Pyomo constraints on an answer."),
)


_NONE_IS_A_VALUE = ("time_limit", "solver", "solver_options", "samples", "n_jobs", "progress")


def configured(defaults: ConfigDict, options: Mapping[str, Any]) -> ConfigDict:
    """A copy of `defaults` with these options set. Where None means nothing, it keeps the default."""
    config = defaults()
    for name, value in options.items():
        if name not in config:
            raise InputError(f"Unknown option {name!r}. The options are {listing(config)}.")
        try:
            if value is not None or name in _NONE_IS_A_VALUE:
                config[name] = math.inf if value is None and name == "time_limit" else value
        except ValueError as error:
            raise InputError(f"The option {name}={value!r} is wrong: {str(error).split(chr(9))[-1]}.") from None
    return config


def settings_of(config: ConfigDict) -> Settings:
    return Settings(**{field.name: config[field.name] for field in fields(Settings) if field.name in config})
