"""The options of `SolverFactory("realistic")`."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from pyomo.common.config import Bool, ConfigDict, ConfigValue

from ..errors import InputError
from ..features import listing

METHODS = ("auto", "exact", "local", "sampling")


def _check(wanted: str, test: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def domain(value: Any) -> Any:
        if isinstance(value, bool) or not test(value):
            raise ValueError(f"it must be {wanted}")
        return value

    domain.domain_name = wanted  # type: ignore[attr-defined]
    return domain


def _at_least(kind: type, least: float) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind) and value >= least  # type: ignore[operator]


OPTIONS = ConfigDict()
for _name, _default, _domain, _description in (
    ("solver", None, None, "A Pyomo solver's name or instance. None picks HiGHS, or SCIP where the model needs it."),
    ("method", "auto", _check(f"one of {listing(METHODS)}", lambda value: value in METHODS), "How to search."),
    (
        "time_limit",
        60,
        _check("a number of seconds, at least 0", _at_least(Real, 0)),
        "Seconds for the whole call. None means no limit.",
    ),
    (
        "gap",
        1e-4,
        _check("a number, at least 0", _at_least(Real, 0)),
        "The relative gap that counts as optimal. An absolute gap of 1e-6 always does.",
    ),
    (
        "solver_options",
        None,
        _check("a mapping", lambda value: isinstance(value, Mapping)),
        "Passed to the solver for each subproblem.",
    ),
    (
        "samples",
        None,
        _check("a whole number, at least 1", _at_least(Integral, 1)),
        "How many polytopes 'sampling' draws. None draws until none is left or the time is up.",
    ),
    ("seed", 0, _check("a whole number, at least 0", _at_least(Integral, 0)), "The seed of all random choices."),
    (
        "n_jobs",
        1,
        _check("a whole number other than 0", lambda value: isinstance(value, Integral) and value != 0),
        "Workers for balls and subproblems, as in joblib: -1 is every core.",
    ),
    (
        "progress",
        None,
        Bool,
        "Whether to show a progress bar. None shows one for long work, on a terminal or in a notebook.",
    ),
    ("tee", False, Bool, "Log the incumbent and the bound as they change."),
    (
        "load_solutions",
        True,
        Bool,
        "Load the answer into the model. Otherwise it is in the results, for model.solutions.load_from.",
    ),
):
    OPTIONS.declare(_name, ConfigValue(_default, _domain, _description))


def configured(defaults: ConfigDict, options: Mapping[str, Any]) -> ConfigDict:
    """A copy of `defaults` with these options set."""
    config = defaults()
    for name, value in options.items():
        if name not in OPTIONS:
            raise InputError(f"Unknown option {name!r}. The options are {listing(OPTIONS)}.")
        if value is None and name in ("method", "gap"):
            continue
        try:
            config[name] = math.inf if value is None and name == "time_limit" else value
        except ValueError as error:
            raise InputError(f"The option {name}={value!r} is wrong: {str(error).split(chr(9))[-1]}.") from None
    return config
