"""The package's errors. Each is a `RealisticError` and the fitting built-in."""


class RealisticError(Exception):
    """Base of every error that the package raises."""


class InputError(RealisticError, ValueError):
    """A value, a name or an option is wrong."""


class InputTypeError(RealisticError, TypeError):
    """An argument is of the wrong kind."""


class MissingFileError(RealisticError, FileNotFoundError):
    """A model file does not exist."""


class MissingExtraError(RealisticError, ImportError):
    """An optional package is needed and not installed."""


class UnsupportedError(RealisticError, NotImplementedError, ValueError):
    """A step, an operator or a component that the package cannot represent exactly."""


class NotEncodedError(RealisticError, ValueError):
    """A plain solver met a block that only the driver or the transformation can read."""


class SolverError(RealisticError, RuntimeError, ValueError):
    """The solver is missing, cannot take the model, or failed."""
