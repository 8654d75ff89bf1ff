"""Reward schemes as TOML: users' own files, and the resolved table that a run keeps."""

import difflib
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reward_schemes.errors import SchemeError
from reward_schemes.function import RewardFunction
from reward_schemes.scheme import ONCE, Catalog, RewardScheme, missing_term, require_known, unknown

WEIGHT_TABLES = ("weights", "once", "potential")
_KEYS = ("extends", "name", "description", *WEIGHT_TABLES, "clip", "code", "function", "terms")
TYPO_LIKENESS = 0.6  # as difflib measures it

# It gives a function its terms, and its code if the user allows. This package imports none itself.
Loader = Callable[[RewardFunction], RewardFunction]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SchemeError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SchemeError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SchemeError(f"{path} is not valid TOML: {error}") from None


def find_scheme(
    catalog: Catalog,
    name: str,
    folder: Path = Path(),
    load: Loader = lambda function: function,
    extended_by: tuple[Path, ...] = (),
) -> RewardScheme:
    """A built-in scheme, or the one in the file `name`, which may be relative to `folder`."""
    path = folder / Path(name).expanduser()
    if path.suffix.lower() == ".py":
        raise SchemeError(f"name the function too: {name}:NAME")
    if name in catalog.names or not (path.suffix.lower() == ".toml" or path.is_file()):
        return catalog.named(name)
    if path.resolve() in extended_by:
        raise SchemeError(f"'extends' goes in a cycle back to {path}")
    table = {"name": path.stem, **read_toml(path)}
    try:
        scheme = from_table(catalog, table, path.parent, load, (*extended_by, path.resolve()))
    except SchemeError as error:
        raise SchemeError(f"{path}: {error}") from None
    if not (scheme.weights or scheme.potential or scheme.function):
        raise SchemeError(f"{path} pays nothing: it needs [weights], or `extends`")
    return scheme


def from_table(
    catalog: Catalog,
    table: Mapping[str, Any],
    folder: Path = Path(),
    load: Loader = lambda function: function,
    extended_by: tuple[Path, ...] = (),
) -> RewardScheme:
    base = RewardScheme("custom")
    if ".py:" in (parent := str(table.get("extends", ""))):
        raise SchemeError(f'for a reward function, write function = "{parent}"')
    if "extends" in table:
        base = find_scheme(catalog, parent, folder, load, extended_by)
    table = {"name": "custom", **table}
    if "function" not in table:
        return amended(catalog, base, table)
    if base.function:
        raise SchemeError(f"a reward has one function, and {parent} has one already")
    function = load(_function_in(table.pop("function"), table.get("terms"), folder))
    base = replace(base, function=function)
    if "terms" in table:  # A scheme that was written down names its events exactly.
        return _changed(catalog, base, {key: table[key] for key in table if key != "terms"})
    return with_default_weights(amended(catalog, base, table))


def _function_in(reference: Any, terms: Any, folder: Path) -> RewardFunction:
    """Its file is looked for in `folder` first."""
    if not (isinstance(reference, str) and ":" in reference):
        raise SchemeError(f"'function' should look like FILE.py:NAME, not {reference!r}")
    if not isinstance(terms, list | None):
        raise SchemeError(f"'terms' should be a list of names, not {terms!r}")
    file, _, name = reference.rpartition(":")
    if folder != Path() and (folder / file).is_file():
        reference = f"{folder / file}:{name}"
    return RewardFunction(reference, terms=None if terms is None else tuple(map(str, terms)))


def with_default_weights(scheme: RewardScheme) -> RewardScheme:
    """Give the weight 1 to each of its function's terms that the scheme does not name."""
    terms = (scheme.function and scheme.function.terms) or ()
    named = {*scheme.potential, *(name.removeprefix(ONCE) for name in scheme.weights)}
    unnamed = {term: 1.0 for term in terms if term not in named}
    return replace(scheme, weights={**unnamed, **scheme.weights})


def amended(catalog: Catalog, base: RewardScheme, table: Mapping[str, Any]) -> RewardScheme:
    """`base` with the user's changes, in which a function's terms have the names that it gave."""
    if table.keys() & {"function", "terms"}:
        raise SchemeError("a function is a reward of its own; give it as --reward FILE.py:NAME")
    function, table = base.function, dict(table)
    for key in WEIGHT_TABLES:
        if function and isinstance(table.get(key), Mapping):
            table[key] = {function.event_of(name): weight for name, weight in table[key].items()}
            for name in table[key]:
                function = _with_term(catalog, function, name)
    return _changed(catalog, replace(base, function=function), table)


def _with_term(catalog: Catalog, function: RewardFunction, name: str) -> RewardFunction:
    """A name that the game does not know is taken for a term that random play never reached."""
    known = [*(function.terms or ()), *catalog.events, *catalog.gauges]
    if name in known or not name.isidentifier():
        return function
    if difflib.get_close_matches(name, known, 1, TYPO_LIKENESS):
        raise SchemeError(
            f"{unknown('term', name, known)} If {function.name} has such a term, "
            "it should return it in every step"
        )
    return replace(function, terms=(*(function.terms or ()), name))


def _changed(catalog: Catalog, base: RewardScheme, table: Mapping[str, Any]) -> RewardScheme:
    for key in table:
        if key in catalog.events:
            raise SchemeError(f"'{key}' is an event, so it belongs under [weights]")
        require_known("key", key, _KEYS)
    changes = {key: table[key] for key in table.keys() - {"extends", "name"}}
    if isinstance(changes.get("code"), list):
        changes["code"] = dict.fromkeys(map(str, changes["code"]), missing_term)
    return catalog.checked(base.extend(str(table.get("name", f"{base.name}*")), **changes))


def as_table(scheme: RewardScheme) -> dict[str, Any]:
    """All of a scheme that data can hold. Of its code, that is the names."""
    table: dict[str, Any] = {"name": scheme.name}
    if scheme.clip is not None:
        table["clip"] = float(scheme.clip)
    if scheme.code:
        table["code"] = sorted(scheme.code)
    if scheme.function:
        table |= {"function": scheme.function.reference, "terms": list(scheme.function.terms or ())}
    for name, weight in scheme.weights.items():
        key = "once" if name.startswith(ONCE) else "weights"
        table.setdefault(key, {})[name.removeprefix(ONCE)] = float(weight)
    if scheme.potential:
        table["potential"] = {gauge: float(weight) for gauge, weight in scheme.potential.items()}
    return table
