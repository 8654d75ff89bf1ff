"""Keeping secrets and the user's folders out of what gets handed in: policies and reports."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

HIDDEN = "<hidden>"
ELIDED = ".../"  # stands for the folders above a file

_SECRET_KEY = re.compile(
    r"(\w*_)?((api|access|private|secret|licen[cs]e)_?key|token|secret|pass(word|wd|phrase)?|pwd"
    r"|auth(orization)?|credentials?|cookie)",
    re.IGNORECASE,
)
_NUMERIC_SECRET_KEY = re.compile(r"(\w*_)?(pin|pass(word|code))", re.IGNORECASE)
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]+")
_URL = re.compile(
    r"(?P<scheme>\w+://)(?P<user>[^\s/]*@)?(?P<rest>[^\s?'\"]*)(?P<query>\?[^\s'\"]*)?"
)
_ASSIGNMENT = re.compile(r"""(?P<key>\w+)(?P<sign>(['"]?=|['"]: )['"]?)(?P<value>[^\s,;'"}]+)""")
_FOLDERS = re.compile(
    r"(?<![\w./\\<>~-])(?<!:/)(?:[A-Za-z]:|~\w*|\\)?[/\\](?:[^\s/\\'\"<>,]+[/\\]+)+(?=[^\s/\\])"
)


def is_secret(key: str, value: Any) -> bool:
    """By the name of an argument, or by text that looks like a generated key."""
    if not isinstance(value, str):
        return type(value) is int and bool(_NUMERIC_SECRET_KEY.fullmatch(key))
    if _SECRET_KEY.fullmatch(key) or _NUMERIC_SECRET_KEY.fullmatch(key):
        return True
    shortest = 8 if key.lower().endswith("key") else 32
    return len(value) >= shortest and bool(_RANDOM_TEXT.fullmatch(value))


def without_secrets(value: Any, key: str = "") -> Any:
    """An argument, with `HIDDEN` for any secret in it, and for a URL's password and query."""
    if is_secret(key, value):
        return HIDDEN
    if isinstance(value, Mapping):
        return {name: without_secrets(each, str(name)) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(each, key) for each in value]
    return _secrets_hidden(value) if isinstance(value, str) else value


def shareable(thing: Any) -> Any:
    """Any settings or page content, with no secret and no folder of this machine in its text."""
    if isinstance(thing, Mapping):
        return {
            shareable(key): shareable(without_secrets(each) if key == "env_arg" else each)
            for key, each in thing.items()
        }
    if type(thing) in (list, tuple):
        return [shareable(each) for each in thing]
    return _folders_elided(_secrets_hidden(thing)) if isinstance(thing, str) else thing


def _secrets_hidden(text: str) -> str:
    def in_url(match: re.Match[str]) -> str:
        user, query = (
            (HIDDEN + "@" if match["user"] else ""),
            ("?" + HIDDEN if match["query"] else ""),
        )
        return match["scheme"] + user + match["rest"] + query

    def in_assignment(match: re.Match[str]) -> str:
        value = match["value"]
        is_number = re.fullmatch(r"[\d.e+-]+", value)  # as an event's weight is
        hides = is_secret(match["key"], int(value) if value.isdecimal() else value)
        if hides and (value.isdecimal() or not is_number):
            return match["key"] + match["sign"] + HIDDEN
        return match["key"] + match["sign"] + _ASSIGNMENT.sub(in_assignment, value)

    return _ASSIGNMENT.sub(in_assignment, _URL.sub(in_url, str(text)))


def _folders_elided(text: str) -> str:
    """A path below the current folder becomes relative. Any other keeps only its last name."""
    here, home = Path.cwd(), Path.home()
    if here != here.parent:
        text = re.sub(r"(?<![\w.])" + re.escape(f"{here}{os.sep}"), "", text)
    if home != home.parent:  # whose name may hold spaces, at which the pattern would stop
        text = re.sub(r"(?<![\w.])" + re.escape(str(home)) + r"\b", "~", text)
    return _FOLDERS.sub(ELIDED, text)
