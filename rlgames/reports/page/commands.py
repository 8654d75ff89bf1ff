"""The commands that make a run or a study again, and that replay an episode."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from rlgames.core.references import could_import
from rlgames.games import all_games
from rlgames.media.episodes import Episode
from rlgames.reports.comparison import Comparison
from rlgames.reports.saved_run import SavedRun
from rlgames.reports.wording import command_line
from rlgames.runs.config import code_keys
from rlgames.runs.launch import code_words, game_word
from rlgames.runs.layers import ENTRY_POINTS
from rlgames.runs.run_folder import RunFolder, read_json


@dataclass
class Recipe:
    commands: list[tuple[str, str]] = field(default_factory=list)  # each under its heading
    files: dict[str, str] = field(default_factory=dict)  # the rewards that they name

    def add_launch(self, heading: str, folder: Path) -> bool:
        """Whether the folder has the command that made it. Until 0.3.0, none did."""
        if not (file := RunFolder(folder).launch).exists():
            return False
        launch = read_json(file, "words", "files")
        words = launch["words"]
        for name, text in launch["files"].items():
            if self.files.setdefault(name, text) != text:  # another run's reward has that name
                renamed = re.sub(r"\.toml$", f"-{len(self.files) + 1}.toml", name)
                self.files[renamed] = text
                words = [renamed if word == name else word for word in words]
        self.commands.append((heading, command_line("rlgames", *words)))
        return True


def recipe_of(comparison: Comparison) -> Recipe:
    recipe = Recipe()
    if comparison.study and recipe.add_launch("", comparison.study.path):
        return recipe
    for setup in comparison.setups:
        heading, run = setup.name, setup.runs[0]
        if len(setup.runs) > 1:
            seeds = ", ".join(str(each.settings.get("seed", 0)) for each in setup.runs)
            heading += f", once with each --seed of {seeds}"
        if code := setup.settings["reward"].get("code"):
            heading += f". It needs Python, where its reward computes {', '.join(code)}"
        if not recipe.add_launch(heading, run.path):
            recipe.commands.append((heading, _from_config(run)))
    return recipe


def _from_config(run: SavedRun) -> str:
    game = all_games().get(run.settings["game"])
    words = ["train", game.name if game else "FILE.py:GAME", "--config", str(run.folder.config)]
    for key in code_keys(game) if game else ENTRY_POINTS:
        if could_import(name := run.settings.get(key)):
            words += [f"--{key}", str(name)]
    return command_line("rlgames", *words)


def replay_command(run: SavedRun, episode: Episode) -> str:
    words = [
        "play",
        game_word(run.game),
        str(run.path),
        *code_words([run.config], programs=False, secrets=False),
    ]
    words += ["--seed", str(episode.seed)] if episode.seed else []
    words += ["--episode", str(episode.number)]
    if episode.number >= run.game.evaluation_episodes(run.config.options):
        words += ["--episodes", str(episode.number + 1)]
    return command_line("rlgames", *words)
