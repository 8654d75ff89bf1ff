"""The one error that users are meant to see."""

import importlib
from types import ModuleType


class UserError(ValueError):
    """Something that the user can put right. The message is short and names the cause."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"this needs the package '{error.name}'; in the rlgames folder, "
            f"run: pip install '.[{extra}]'"
        ) from None
