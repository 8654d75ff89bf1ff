"""`--trust-code`: loading the code that a saved file names, as if the user had named it again."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.outside import names_code, outside
from rlgames.core.privacy import ELIDED, HIDDEN
from rlgames.core.references import Code, could_import, digests_in
from rlgames.runs.config import Table, code_keys, programs_in
from rlgames.runs.layers import with_code
from rlgames.runs.migrations import read_saved
from rlgames.runs.run_folder import POLICY_FILE, RunFolder

_log = logging.getLogger(__name__)


def trusted_settings(game: Game, saved: Mapping[str, Any], unless: Mapping[str, Any]) -> Table:
    """Those of the `saved` settings that name code, paths or programs, with the code imported.

    Code that the user has named in `unless` is left to them, since its file may have moved.
    """
    named: Table = {}
    for key in code_keys(game):
        if isinstance(value := saved.get(key), dict):
            given = unless.get(key) or {}
            named[key] = {
                k: each for k, each in value.items() if _is_whole(each) and k not in given
            }
        elif could_import(value) and _is_whole(value) and not unless.get(key):
            named[key] = value
    trusted = with_code(game, {key: value for key, value in named.items() if value})
    _warn_of_edits(saved, trusted)
    return trusted | {key: str(path) for key, path in programs_in(game, saved).items()}


def trusted_function(saved: Mapping[str, Any], given: list[Code]) -> list[Code]:
    """The reward function that the `saved` settings name, unless the user has `given` any."""
    reference = saved["reward"].get("function")
    if given or not (names_code(reference) and _is_whole(reference)):
        return given
    trusted = {"reward": outside(reference)}
    _warn_of_edits(saved, trusted)
    return [trusted["reward"]]


def _warn_of_edits(saved: Mapping[str, Any], trusted: Table) -> None:
    for key, (_, content) in digests_in(trusted).items():
        if saved.get("files", {}).get(key, [None, content])[1] != content:
            _log.warning(f"The file of the run's {key} has been edited since it trained.")


def vouched_for(code: list[Code]) -> list[Code]:
    """The same code, which a saved run will now take for its own even if its file has changed."""
    for each in code:
        each.is_trusted = True
    return code


def saved_settings(path: Path) -> Table:
    """Of a run or a policy file. A run's own file is preferred, since it has whole paths."""
    folder = RunFolder(path.parent if path.name == POLICY_FILE else path)
    if folder.config.is_file():
        return folder.read_settings()
    if not (file := folder.policy if path.is_dir() else path).is_file():
        raise UserError(f"there is no run or policy at {path}")
    return read_saved(file, "policy")[0]["config"]


def _is_whole(value: Any) -> bool:
    """A secret, a Python object or a path that was left out has to be given again."""
    text = value if isinstance(value, str) else ""
    return not (HIDDEN in text or ELIDED in text or text.startswith("<"))
