"""Keeping secrets and the user's folders out of what gets handed in: policies and reports."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

HIDDEN = "<hidden>"
ELIDED = ".../"  # stands for the folders above a file

_SECRET_WORDS = {
    *("apikey", "auth", "authorization", "bearer", "cookie", "credential", "credentials"),
    *("passcode", "passphrase", "passwd", "password", "pin", "pwd", "secret", "token"),
}
_BEFORE_KEY = {"access", "api", "licence", "license", "private", "signing", "ssh"}
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]+")
# What stands before the @ of an address, and the query of a URL.
_LOGIN = re.compile(r"(?<=://)[^\s'\"]+@|[\w.-]+:(?!//)[^\s'\"@]+@")
_QUERY = re.compile(r"(\w+://[^\s?'\"]*)\?[^\s'\"]*")
_ASSIGNMENT = re.compile(
    r"""(?P<key>\w[\w-]*)(?P<sign>(['"]?=|['"]: )['"]?)(?P<value>[^\s,;'"}]+)"""
)
_WHOLE_PATH = re.compile(r"(\w+[:=])??(?P<folder>([A-Za-z]:)?[/\\][^/\\<].*[/\\])[^/\\]+")
_FOLDERS = re.compile(
    r"(?<![\w./\\<>~-])(?<!:/)(?:[A-Za-z]:|~\w*|\\)?[/\\](?:[^\s/\\'\"<>,]+[/\\]+)+(?=[^\s/\\])"
)


def is_secret(key: str, value: Any) -> bool:
    """By the name of an argument, or by text that looks like a generated key."""
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower()))
    is_named_so = bool(words & _SECRET_WORDS or ("key" in words and words & _BEFORE_KEY))
    if not isinstance(value, str):  # a small number is a count, such as of a board game's tokens
        return is_named_so and type(value) is int and value >= 1000
    shortest = 8 if words == {"key"} else 16 if "key" in words else 32
    return is_named_so or (len(value) >= shortest and bool(_RANDOM_TEXT.fullmatch(value)))


def without_secrets(value: Any, key: str = "") -> Any:
    """An argument, with `HIDDEN` for any secret in it, and for a URL's password and query."""
    if is_secret(key, value):
        return HIDDEN
    if isinstance(value, Mapping):
        return {name: without_secrets(each, str(name)) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(each, key) for each in value]
    return _secrets_hidden(value) if isinstance(value, str) else value


def shareable(content: Any, sources: Any = ()) -> Any:
    """Any settings or page content, with no secret and no folder of this machine in its text.

    `sources` are the settings from which that text was written.
    """
    # Within a sentence, a path seems to end at its first space. On its own, it shows its true end.
    paths = (_WHOLE_PATH.fullmatch(text) for text in _texts_in([content, sources]))
    folders = sorted({path["folder"] for path in paths if path}, key=len, reverse=True)

    def cleaned(thing: Any) -> Any:
        if isinstance(thing, Mapping):
            return {
                cleaned(key): cleaned(without_secrets(each) if key == "env_arg" else each)
                for key, each in thing.items()
            }
        if type(thing) in (list, tuple):
            return [cleaned(each) for each in thing]
        return _folders_elided(_secrets_hidden(thing), folders) if isinstance(thing, str) else thing

    return cleaned(content)


def _texts_in(thing: Any) -> Iterator[str]:
    if isinstance(thing, str):
        yield thing
    elif isinstance(thing, Mapping | list | tuple):
        for each in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _texts_in(each)


def _secrets_hidden(text: str) -> str:
    def in_assignment(match: re.Match[str]) -> str:
        value = match["value"]
        is_number = re.fullmatch(r"[\d.e+-]+", value)  # as an event's weight is
        hides = is_secret(match["key"], int(value) if value.isdecimal() else value)
        if hides and (value.isdecimal() or not is_number):
            return match["key"] + match["sign"] + HIDDEN
        return match["key"] + match["sign"] + _ASSIGNMENT.sub(in_assignment, value)

    text = _QUERY.sub(rf"\1?{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", text))
    return _ASSIGNMENT.sub(in_assignment, text)


def _folders_elided(text: str, folders: list[str]) -> str:
    """A path below the current folder becomes relative. Any other keeps only its last name."""
    here, home = Path.cwd(), Path.home()
    if here != here.parent:
        text = re.sub(r"(?<![\w.])" + re.escape(f"{here}{os.sep}"), "", text)
    for folder in folders:
        text = re.sub(r"(?<![\w.])" + re.escape(folder), ELIDED, text)
    if home != home.parent:  # whose name may hold spaces, at which the pattern would stop
        text = re.sub(r"(?<![\w.])" + re.escape(str(home)) + r"\b", "~", text)
    return _FOLDERS.sub(ELIDED, text)
