"""From the ways in which a user can give a reward to one scheme."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from reward_schemes import Catalog, RewardScheme, SchemeError
from reward_schemes.files import amended, find_scheme, from_table
from rlgames.core.errors import UserError


@dataclass(frozen=True)
class RewardInFile:
    """The `reward` of a config file. Files that it names are relative to that one."""

    file: Path
    choice: Any


def is_amendment(choice: Any) -> bool:
    """Whether it is a nameless table, which changes the scheme below it."""
    choice = choice.choice if isinstance(choice, RewardInFile) else choice
    return isinstance(choice, Mapping) and not choice.keys() & {"name", "extends"}


def choose_reward(catalog: Catalog, *choices: Any, folder: Path = Path()) -> RewardScheme:
    """From names, files, schemes, tables and tuples of those, each upon the one before."""
    if not choices:
        return catalog.schemes[0]
    *earlier, last = choices
    if isinstance(last, tuple):
        return choose_reward(catalog, *earlier, *last)
    below = [choose_reward(catalog, *earlier)] if is_amendment(last) else []
    if isinstance(last, RewardInFile):
        try:
            return choose_reward(catalog, *below, last.choice, folder=last.file.parent)
        except SchemeError as error:
            raise UserError(f"{last.file}: {error}") from None
    if isinstance(last, RewardScheme):
        return catalog.checked(last)
    if isinstance(last, str | PathLike):
        return find_scheme(catalog, str(last), folder)
    if not isinstance(last, Mapping):
        raise UserError(f"a reward should be a name, a file or a RewardScheme, not {last!r}")
    return amended(catalog, below[0], last) if below else from_table(catalog, last, folder)
