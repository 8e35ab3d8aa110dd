"""Forms, balls and regions as constraints of a program. The only part that imports OMLT."""

from . import distances  # noqa: F401  (it registers its form)
