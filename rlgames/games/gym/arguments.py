"""The environment's arguments. It may import or run what they name, so files give only words."""

import os
import re
import sys
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from rlgames.core.digests import digest
from rlgames.core.errors import UserError
from rlgames.core.privacy import HIDDEN, without_secrets
from rlgames.core.references import Argument, Code, Digests

_WORDS = re.compile(r"[\w +-]*")
_OF_PROGRAMS = re.compile("unity|path|file|dir|module|entry|import|class|exec|command|cmd|program")


def is_harmless(key: str, value: Any) -> bool:
    """Numbers and switches; and plain words, unless the key suggests that they name a program."""
    if type(value) is dict:
        return all(
            type(inner) is str and _WORDS.fullmatch(inner) and is_harmless(f"{key} {inner}", each)
            for inner, each in value.items()
        )
    if type(value) is list:
        return all(is_harmless(key, each) for each in value)
    if type(value) is str:
        return bool(_WORDS.fullmatch(value)) and not _OF_PROGRAMS.search(key.lower())
    return type(value) in (bool, int, float)


def brought(arguments: Any) -> dict[str, Any]:
    """What the user has just given. All that no file could bring is marked as theirs."""
    if not isinstance(arguments, Mapping):
        raise UserError(f"env_arg should be a table of arguments, not {arguments!r}")
    return {key: _marked(key, value) for key, value in arguments.items()}


def _marked(key: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Argument):
        return value
    shown = without_secrets(str(value) if isinstance(value, PathLike) else value, key)
    if is_harmless(key, value) and shown == value:
        return value
    if isinstance(shown, str):
        argument = Argument(shown, value, None if shown == HIDDEN else os.path.expanduser(value))  # noqa: PTH111
    else:
        argument = Argument(f"<{_repeatable_repr(shown)[:60]}>", value)
    with np.printoptions(threshold=sys.maxsize):
        whole = _repeatable_repr(value)
    argument.key, argument.value_digest = key, digest(whole)
    if not isinstance(shown, str) and HIDDEN not in repr(shown):
        argument.digests = Digests(argument.value_digest, argument.value_digest)
    return argument


def _repeatable_repr(value: Any) -> str:
    """Its `repr` without memory addresses, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def require_given_again(arguments: Mapping[str, Any]) -> None:
    for key, value in arguments.items():
        if not (isinstance(value, Argument) or is_harmless(key, value)):
            raise UserError(
                f"its env_arg {key} is {without_secrets(value, key)}, and no file may bring code, "
                f"paths or secrets; give it again with --env-arg {key}=VALUE, "
                "or with env_arg= in Python"
            )


def files_named(value: Any) -> list[str]:
    """The content of each file and folder that text anywhere within an argument names."""
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return [content for part in parts for content in files_named(part)]
    if not isinstance(value, str | PathLike) or not str(value).strip("./\\"):
        return []
    digests = Code("", file=os.path.expanduser(value)).digests  # noqa: PTH111
    return [digests.content] if digests else []


def values(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {k: each.target if isinstance(each, Argument) else each for k, each in arguments.items()}
