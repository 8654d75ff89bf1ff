"""The errors that users are meant to see."""

import importlib
from types import ModuleType


class UserError(ValueError):
    """Something that the user can put right. The message is short and names the cause."""


class CleanStopError(UserError):
    """Training cannot go on, but its state is whole and worth saving."""


def require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UserError(f"{name} cannot be {value}: it should be from {low:,} to {high:,}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs the package '{error.name}'; in the rlgames folder, "
            f"run: pip install '.[{extra}]'"
        ) from None
