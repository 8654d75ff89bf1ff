"""References to a user's code and files, and telling whether two of them mean the same.

A saved run never imports anything. It keeps a reference such as `nets.py:Net`, with digests of that
file's place and content. When the user names the code again, those show whether it is the same.
"""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from rlgames.core.digests import digest
from rlgames.core.errors import UserError
from rlgames.core.privacy import HIDDEN

MOST_FILES = 10_000  # of a folder, that its digest covers


class Digests(NamedTuple):
    """Of a file. Neither gives away where it lies."""

    place: str
    content: str

    @classmethod
    def of(cls, path: Path) -> Self:
        """A folder's content is the names, sizes and dates of the files within it."""
        if path.is_dir():
            within = itertools.islice(path.rglob("*"), MOST_FILES)
            files = sorted(each for each in within if each.is_file())
            listing = [(each.name, each.stat().st_size, each.stat().st_mtime) for each in files]
            content = digest(repr(listing))
        elif path.suffix == ".py":  # whose line endings change between systems
            content = digest(path.read_bytes().replace(b"\r\n", b"\n"))
        else:
            content = digest(path)
        return cls(digest(bytes(path.resolve())), content)


class Code(str):
    """The name of a user's object, with the object and the file that it came from, if any."""

    target: Any
    file: Path | None
    digests: Digests | None
    is_trusted = False  # whether the user vouches that it is what a saved run means by its name

    def __new__(cls, name: str, target: Any = None, file: str | Path | None = None) -> Self:
        code = super().__new__(cls, name)
        code.target, code.file, code.digests = target, None, None
        if file and (os.path.isfile(file) or os.path.isdir(file)):  # noqa: PTH112, PTH113
            code.file, code.digests = Path(file), Digests.of(Path(file))
        return code


class Argument(Code):
    """An entry of a table, which only the user may give: a path, say, or any object."""

    key: str
    value_digest: str  # of its whole value, which its text may hide or cut short

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Argument) and self.value_digest != other.value_digest:
            return False
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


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
    """The one of `given` that a saved reference means. Its file may have been edited, or moved."""
    known = [(each, each.digests) for each in given if each.digests]
    for matches in (
        [each for each, digests in known if saved and digests.place == saved.place],
        [each for each, digests in known if saved and digests.content == saved.content],
        [each for each in given if each.is_trusted],
        [each for each in given if each == reference and not (saved and each.digests)],
        [each for each in given if _may_have_become(reference, saved, each)],
    ):
        if any(_differ(matches[0], other) for other in matches[1:]):
            raise UserError(f"its {key} is {reference}, which may be any of {', '.join(matches)}")
        if matches:
            return matches[0]
    raise UserError(
        f"its {key} is {reference}, and {given[0]} is another; "
        "if it is the same one, moved and edited, add --trust-code"
    )


def _differ(one: Code, other: Code) -> bool:
    if isinstance(one, Argument):
        return one != other
    return one.target is not other.target and not (one.digests and one.digests == other.digests)


def _may_have_become(reference: str, saved: Digests | None, given: Code) -> bool:
    """Whether nothing speaks against it, where no digest speaks for it."""
    if isinstance(given, Argument) and HIDDEN in given:  # a secret, which may have been renewed
        return True
    source = reference if isinstance(given, Argument) else reference.rpartition(":")[0]
    if source == "__main__":  # a script's or a notebook's code, which may since have its own file
        return True
    if saved or (isinstance(given, Argument) and not given.file):
        return False
    # Runs of 0.3.0 kept no digests. Their file has moved, unless it is still there.
    if not os.path.exists(source):  # noqa: PTH110
        return True
    return given.digests is not None and Digests.of(Path(source)).content == given.digests.content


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
