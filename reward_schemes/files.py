"""Reward schemes as TOML: users' own files, and the resolved table that a run keeps."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reward_schemes.scheme import Catalog, RewardScheme, SchemeError, missing_term, require_known

_KEYS = ("extends", "name", "description", "weights", "potential", "clip", "code")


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
    catalog: Catalog, name: str, folder: Path = Path(), extended_by: tuple[Path, ...] = ()
) -> RewardScheme:
    """A built-in scheme, or the one in the file `name`, which may be relative to `folder`."""
    path = folder / Path(name).expanduser()
    if name in catalog.names or not (path.suffix.lower() == ".toml" or path.is_file()):
        return catalog.named(name)
    if path.resolve() in extended_by:
        raise SchemeError(f"'extends' goes in a cycle back to {path}")
    table = {"name": path.stem, **read_toml(path)}
    try:
        scheme = from_table(catalog, table, path.parent, (*extended_by, path.resolve()))
    except SchemeError as error:
        raise SchemeError(f"{path}: {error}") from None
    if not (scheme.weights or scheme.potential):
        raise SchemeError(f"{path} pays nothing: it needs [weights], or `extends`")
    return scheme


def from_table(
    catalog: Catalog,
    table: Mapping[str, Any],
    folder: Path = Path(),
    extended_by: tuple[Path, ...] = (),
) -> RewardScheme:
    base = RewardScheme("custom")
    if "extends" in table:
        base = find_scheme(catalog, str(table["extends"]), folder, extended_by)
    return amended(catalog, base, {"name": "custom", **table})


def amended(catalog: Catalog, base: RewardScheme, table: Mapping[str, Any]) -> RewardScheme:
    for key in table:
        if key in catalog.events:
            raise SchemeError(f"'{key}' is an event, so it belongs under [weights]")
        require_known("key", key, _KEYS)
    changes = {key: table[key] for key in table.keys() - {"extends", "name"}}
    if isinstance(changes.get("code"), list):
        changes["code"] = dict.fromkeys(map(str, changes["code"]), missing_term)
    return catalog.checked(base.extend(str(table.get("name", f"{base.name}*")), **changes))


def as_table(scheme: RewardScheme) -> dict[str, Any]:
    """All of a scheme that data can hold. Of terms computed by code, that is their names."""
    table: dict[str, Any] = {"name": scheme.name}
    if scheme.clip is not None:
        table["clip"] = float(scheme.clip)
    if scheme.code:
        table["code"] = sorted(scheme.code)
    for key, weights in (("weights", scheme.weights), ("potential", scheme.potential)):
        if weights:
            table[key] = {name: float(weight) for name, weight in weights.items()}
    return table
