"""References to a user's code and files, and telling whether two of them mean the same.

A saved run never imports anything. It keeps a reference such as `nets.py:Net`, with digests of that
file's place and content. When the user names the code again, those show whether it is the same.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from rlgames.core.errors import UserError
from rlgames.core.privacy import ELIDED, HIDDEN


class Digests(NamedTuple):
    """Of a file. Neither gives away where it lies."""

    place: str
    content: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """A folder's content is the names, sizes and dates of the files directly in it."""
        if path.is_dir():
            files = sorted(each for each in path.iterdir() if each.is_file())
            listing = [(each.name, each.stat().st_size, each.stat().st_mtime) for each in files]
            content = hashlib.sha256(repr(listing).encode())
        elif path.suffix == ".py":  # whose line endings change between systems
            content = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n"))
        else:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256")
        return cls(hashlib.sha256(bytes(path.resolve())).hexdigest()[:12], content.hexdigest()[:12])


class Code(str):
    """The name of a user's object, with the object and the file that it came from, if any."""

    target: Any
    file: Path | None
    digests: Digests | None

    def __new__(cls, name: str, target: Any = None, file: str | Path | None = None) -> Self:
        code = super().__new__(cls, name)
        code.target, code.file, code.digests = target, None, None
        if file and (os.path.isfile(file) or os.path.isdir(file)):  # noqa: PTH112, PTH113
            code.file, code.digests = Path(file), Digests.of(Path(file))
        return code


class Argument(Code):
    """An entry of a table, which only the user may give: a path, say, or any object."""

    key: str


def code_within(values: Iterable[Any]) -> list[Code]:
    """The code among settings' values, and among the entries of those that are tables."""
    entries = [e for each in values for e in (each.values() if isinstance(each, dict) else [each])]
    return [entry for entry in entries if isinstance(entry, Code)]


def digests_in(table: Mapping[str, Any]) -> dict[str, list[str]]:
    """What a run saves of the files that its settings refer to. An argument is `TABLE.KEY`."""
    return {
        f"{key}.{code.key}" if isinstance(code, Argument) else key: list(code.digests)
        for key, value in table.items()
        for code in code_within([value])
        if code.digests
    }


def with_named_code(
    table: Mapping[str, Any], keys: Iterable[str], code: Iterable[Code]
) -> dict[str, Any]:
    """Saved settings, with the objects that the user has named again, and less their `files`."""
    code, table = list(code), dict(table)
    saved = {key: Digests(*each) for key, each in table.pop("files", {}).items()}
    objects = [each for each in code if not isinstance(each, Argument)]
    for key in keys:
        if isinstance(value := table.get(key), dict):
            table[key] = entries = dict(value)
            for name, entry in value.items():
                given = [each for each in code if isinstance(each, Argument) and each.key == name]
                if given and isinstance(entry, str) and not isinstance(entry, Code):
                    entries[name] = _the_same(name, entry, saved.get(f"{key}.{name}"), given)
        elif not isinstance(value, Code) and (could_import(value) or value in objects):
            # A value with no colon is an id that the user's own code has registered.
            namesakes = [each for each in objects if _name(each) == _name(str(value))]
            if namesakes:
                table[key] = _the_same(key, str(value), saved.get(key), namesakes)
    return table


def _the_same(key: str, reference: str, saved: Digests | None, given: Sequence[Code]) -> Code:
    """The one of `given` that a saved reference means. The file may have been edited, or moved."""
    files = [(each, each.digests) for each in given if each.digests]
    for matches in (
        [each for each, digests in files if saved and digests.place == saved.place],
        [each for each, digests in files if saved and digests.content == saved.content],
        [each for each in given if each == reference],
        [each for each in given if _may_have_become(reference, saved, each)],
    ):
        if len(matches) > 1 and any(_differ(matches[0], other) for other in matches):
            raise UserError(f"its {key} is {reference}, which may be any of {', '.join(matches)}")
        if matches:
            return matches[0]
    raise UserError(f"its {key} is {reference}, and {given[0]} is another; name the same again")


def _differ(one: Code, other: Code) -> bool:
    if one.digests and one.digests == other.digests and not isinstance(one, Argument):
        return False
    return one.target is not other.target and (one != other or not isinstance(one.target, str))


def _may_have_become(reference: str, saved: Digests | None, given: Code) -> bool:
    """Whether nothing speaks against it, where neither the place nor the content is the same."""
    if isinstance(given, Argument):
        if HIDDEN in given:  # a secret, which may have been renewed
            return True
        if not given.file:
            return False
        source = reference
    else:
        source = reference.rpartition(":")[0]
    if source == "__main__":  # a script's or a notebook's code, which may since have its own file
        return True
    if os.path.exists(source):  # noqa: PTH110
        return (
            given.digests is not None and Digests.of(Path(source)).content == given.digests.content
        )
    if saved is None:  # runs of 0.3.0 kept no digests
        return True
    has_moved = given.file is not None and given.file.name == re.split(r"[/\\]", source)[-1]
    return has_moved and not source.startswith(ELIDED)


def _name(reference: str) -> str:
    """What stays the same when its file is moved, or it is named from Python."""
    return re.split(r"[:/\\]", reference)[-1]


def could_import(value: object) -> bool:
    """Gymnasium, too, imports whatever stands before a colon."""
    return isinstance(value, str) and ":" in value


def require_named_again(key: str, value: object) -> None:
    if could_import(value) and not isinstance(value, Code):
        raise UserError(
            f"its {key} is {value}, and no file may bring code; "
            f"name it again with --{key}, or add --trust-code ({key}= or trust_code= in Python)"
        )
