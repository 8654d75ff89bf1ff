"""The errors that users are meant to see."""

import importlib
import math
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class UserError(ValueError):
    """Something that the user can put right. The message is short and names the cause."""


class CleanStopError(UserError):
    """Training cannot go on, but its state is whole and worth saving."""


def require_type(name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise UserError(f"{name} should be {wanted}, not {value!r}")


def require_within(name: str, value: float, low: float, high: float) -> None:
    """Between whole limits, the value must be whole too."""
    whole = isinstance(low, int) and isinstance(high, int)
    require_type(
        name, value, Integral if whole else Real, "a whole number" if whole else "a number"
    )
    if not low <= value <= high:
        raise UserError(f"{name} cannot be {value}: it should be from {low:,} to {high:,}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs the package '{error.name}'; in the rlgames folder, "
            f'run: pip install ".[{extra}]"'
        ) from None


class DivergedError(UserError):
    """The learner's numbers are no longer finite, so its state must not be saved."""


def require_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"training diverged: {name} is {value}. The last good policy and checkpoint are kept. "
            "Try a lower learning_rate, or smaller rewards"
        )
