"""The command that makes a run or a study, as it is written down at launch.

It is made from the settings that the user gave, so a call from Python has one too.
"""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import tomli_w

from reward_schemes.files import as_table
from rlgames.core.game import Game
from rlgames.core.privacy import without_secrets
from rlgames.core.references import Argument, Code, code_within
from rlgames.core.settings import Settings
from rlgames.core.storage import replacing
from rlgames.games import all_games
from rlgames.runs.config import Config
from rlgames.runs.layers import Layers, as_assignment, merged, whole_reward
from rlgames.runs.rewards import RewardInFile, brought_reward, is_amendment
from rlgames.runs.run_folder import RunFolder, read_json
from rlgames.runs.settings import BUDGETS

_ENDINGS = (*BUDGETS, "until")
# The settings that have an option of their own, besides those of the game.
_FLAGS = {key: key for key in ("agent", "network", "preset", "seed", "test_episodes", *_ENDINGS)}
_FLAGS["start_from"] = "from"
_OF_THE_MACHINE = ("device", "checkpoint_seconds", "tensorboard", "processes")


@dataclass
class Launch:
    words: list[str]  # of the command, after `rlgames`
    files: dict[str, str] = field(default_factory=dict)  # the reward files that it names
    found: dict[str, Any] = field(default_factory=dict)  # what a first look at the game showed

    @classmethod
    def of(cls, command: str, config: Config, layers: Iterable[Mapping[str, Any]]) -> Self:
        """`config` is what the `layers` came to."""
        game, layers = config.game, list(layers)
        launch = cls([command, game_word(game)], found=game.findings(config.options))
        for key, value in merged(layers).items():
            if key not in ("game", "reward", "trust_code", *_OF_THE_MACHINE):
                launch.words += setting_words(game, key, value)
        # Only the last whole reward counts, with the changes that came after it.
        rewards: list[str] = []
        for choice in (layer["reward"] for layer in layers if layer.get("reward")):
            if is_amendment(choice):
                table = choice.choice if isinstance(choice, RewardInFile) else choice
                rewards += [word for each in _leaves("reward", table) for word in ("--set", each)]
            elif command != "compare-rewards":
                rewards = ["--reward", launch.reward_word(config, layers, choice)]
        launch.words += rewards
        return launch

    def reward_word(self, config: Config, layers: Layers, choice: Any) -> str:
        """A built-in name, the user's code, or else a file, which joins `files`."""
        choice = brought_reward(choice)
        scheme = whole_reward(config, layers, choice)
        if scheme in config.game.catalog(config.options).schemes:
            return scheme.name
        if isinstance(choice, Code) and scheme == whole_reward(config, [], choice):
            return as_reference(choice)
        table = as_table(scheme)
        if scheme.function and isinstance(scheme.function.reference, Code):
            table["function"] = as_reference(scheme.function.reference)
            if "--trust-code" not in self.words:
                self.words.append("--trust-code")
        text, stem = tomli_w.dumps(table), re.sub(r"\W+", "-", scheme.name).strip("-")
        name = f"{stem or 'reward'}.toml"
        if self.files.setdefault(name, text) != text:
            name = f"{stem}-{len(self.files) + 1}.toml"
            self.files[name] = text
        return name

    def save(self, folder: Path) -> None:
        with replacing(RunFolder(folder).launch) as temporary:
            temporary.write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")


def record_launch(config: Config, folder: RunFolder) -> None:
    """Write down a new run's command. That of a resumed run gets its new budget or goal."""
    if config.given is not None and not folder.checkpoint.exists():
        Launch.of("train", config, config.given).save(folder.path)
    elif folder.launch.exists():
        launch = Launch(**read_json(folder.launch, "words", "files", "found"))
        before, now = folder.read_settings(), config.as_table()
        if any(before.get(key) != now.get(key) for key in _ENDINGS):
            flags = {f"--{key}" for key in _ENDINGS}
            kept = [word for last, word in pairwise(launch.words[1:]) if not flags & {last, word}]
            budget = [w for key in _ENDINGS if key in now for w in (f"--{key}", str(now[key]))]
            launch.words[2:] = [*kept, *budget]
            launch.save(folder.path)


def game_word(game: Game) -> str:
    """A built-in game's name, or where the class of the user's own lies."""
    if game.name in all_games():
        return game.name
    file = getattr(inspect.getmodule(type(game)), "__file__", None)
    return f"{file or 'FILE.py'}:{type(game).__qualname__}"


def setting_words(game: Game, key: str, value: Any, secrets: bool = False) -> list[str]:
    """The options that give a setting this value. A secret is hidden, unless `secrets` is true."""
    flag = "--" + _FLAGS.get(key, key).replace("_", "-")
    has_flag = key in _FLAGS or key in game.options.marked("option")
    if isinstance(value, Code):
        return [flag, as_reference(value)] if has_flag else ["--set", f"{key}={value}"]
    if has_flag and isinstance(value, Mapping):
        shown = {name: _as_given(each, secrets) for name, each in value.items()}
        return [word for name in shown for word in (flag, as_assignment(name, shown[name]))]
    if has_flag and type(value) in (str, int, float):
        return [flag, str(value)]
    return [word for each in _leaves(key, value) for word in ("--set", each)]


def code_words(configs: Iterable[Config], programs: bool = True, secrets: bool = True) -> list[str]:
    """The options that name again all the user's code and programs in these settings."""
    pairs: list[tuple[str, str]] = []
    for config in configs:
        for key, value in (config.named_code | (config.programs if programs else {})).items():
            if key == "reward":
                pairs.append(("--reward", as_reference(value["function"])))
                continue
            if isinstance(value, Mapping):
                value = {
                    each.key: each for each in code_within([value]) if isinstance(each, Argument)
                }
            words = setting_words(config.game, key, value, secrets)
            pairs += zip(words[::2], words[1::2], strict=True)
    return [word for pair in dict.fromkeys(pairs) for word in pair]


def as_reference(code: Code) -> str:
    """A script's own objects are named by its file, since the command line is another program."""
    module, _, name = code.rpartition(":")
    is_ours = module == "__main__" or (code.file and re.search(r"_[0-9a-f]{8}$", module))
    return f"{code.file}:{name}" if is_ours and code.file else str(code)


def _as_given(value: Any, secrets: bool) -> Any:
    if not isinstance(value, Argument):
        return value
    return value.target if secrets else without_secrets(value.target, value.key)


def _leaves(key: str, value: Any) -> list[str]:
    """A table as an assignment for each entry, so that it changes only those."""
    if isinstance(value, Settings):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return [each for name in value for each in _leaves(f"{key}.{name}", value[name])]
    return [] if value is None else [as_assignment(key, value)]
