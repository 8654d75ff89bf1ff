"""A run as the Python API and the report see it."""

import base64
import html
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from reward_schemes import SchemeError
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.metrics import Metric
from rlgames.core.progress import duration
from rlgames.core.references import code_within
from rlgames.core.statistics import Estimate
from rlgames.core.storage import read_arrays
from rlgames.games import all_games, find_game
from rlgames.reports.plots import Plot, plot_run
from rlgames.reports.wording import counted, describe_settings, mean_and_interval
from rlgames.runs import loop
from rlgames.runs.config import Config, Table, code_keys, validated
from rlgames.runs.layers import merged, with_code
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.record import RunRecord, Trained
from rlgames.runs.resume import departures, saved_config
from rlgames.runs.rewards import brought_reward, functions_in
from rlgames.runs.run_folder import read_json
from rlgames.runs.trust import trusted_function, trusted_settings, vouched_for

UNUSABLE = (UserError, SchemeError)


class SavedRun(RunRecord):
    """A run that can be read, plotted and played.

    `named` has the user's code that they named again: such as a `game`, `agent` or `reward`.
    """

    def __init__(self, path: Path, named: Mapping[str, Any] | None = None) -> None:
        super().__init__(path)
        self.named = named or {}

    @classmethod
    def of(cls, run: loop.Run) -> Self:
        """One that has just stopped, as it is in memory."""
        saved, start = cls(run.path), run.config.run.start_from
        saved.game, saved.config, saved.solved_at = run.config.game, run.config, run.solved_at
        saved.log, saved.episodes, saved.policy_steps = run.log, run.episodes, run.policy_steps
        saved.trained = Trained(run.clock.steps, run.seconds, bool(start))
        saved.game_metrics = run.config.game.metrics(run.config.options)
        _ = saved.final_test  # now, since a later extension would replace it
        return saved

    @cached_property
    def game(self) -> Game:
        name = self.settings["game"]
        named = self._named("game")
        if self.named.get("trust_code") and not named and self.folder.launch.exists():
            named = [read_json(self.folder.launch, "words")["words"][1]]
        for game in (*map(find_game, named), *all_games().values()):
            if game.name == name:
                return game
        raise UserError(f"its game is {name}; name it again with --game, or with game= in Python")

    @cached_property
    def config(self) -> Config:
        code = [
            with_code(self.game, {key: each})[key]
            for key in code_keys(self.game)
            for each in self._named(key)
        ]
        saved = {**self.settings, "files": self.files}
        functions = functions_in(brought_reward(tuple(self._named("reward"))))
        if self.named.get("trust_code"):
            functions = trusted_function(saved, functions)
            named: Table = {key: self._named(key) for key in code_keys(self.game)}
            # A table of arguments is named entry by entry, and `trusted_settings` wants it whole.
            named |= {k: merged(v) for k, v in named.items() if isinstance(saved.get(k), dict)}
            code += trusted_settings(self.game, saved, unless=named).values()
            vouched_for([*code_within(code), *functions])
        return saved_config(self.game, saved, [*code_within(code), *functions])

    def _named(self, key: str) -> list[Any]:
        given = self.named.get(key)
        return given if isinstance(given, list) else [] if given is None else [given]

    @cached_property
    def policy(self) -> SavedPolicy:
        return SavedPolicy.read(self.path, self.game, self.config.code)

    @cached_property
    def policy_steps(self) -> int:
        return read_arrays(self.folder.policy, "policy")[0]["steps"]

    @cached_property
    def solved_at(self) -> int | None:
        """The episode at which it reached the game's goal, if it did."""
        if self.about:
            return self.about["solved_at"]
        # On Windows, reading a checkpoint would keep training from replacing it.
        if self.metrics[0].goal and self.folder.checkpoint.exists() and not self.folder.in_use:
            return (
                int(read_arrays(self.folder.checkpoint, "checkpoint")[1]["log.solved_at"]) or None
            )
        return None

    @cached_property
    def game_metrics(self) -> tuple[Metric, ...] | None:
        """Also those of a user's game that has been named again."""
        with suppress(*UNUSABLE):
            if not self.game.options.marked("code"):
                return self.game.metrics(validated(self.game.options, self.settings))
        return None

    @property
    def random_scores(self) -> dict[str, Estimate]:
        return self.final_test.random if self.final_test else {}

    @property
    def test(self) -> pd.DataFrame:
        """Its final test: a row for each metric, and none if it has not had one."""
        rows = {name: (each.mean, each.low, each.high) for name, each in self.scores.items()}
        return pd.DataFrame(rows, ["mean", "low", "high"], dtype=float).T

    @cached_property
    def departures(self) -> Table:
        """From its preset, in all but the agent, the seed and the reward."""
        if self.about:
            return self.about["departures"]
        with suppress(*UNUSABLE):
            if not self.game.options.marked("code"):  # or its environment would have to be opened
                return departures(self.config)
        return {}

    @property
    def subject(self) -> str:
        """The game, with the environment if it has one."""
        with suppress(*UNUSABLE):
            return self.game.subject(self.settings)
        return str(self.settings["game"]).capitalize()

    @property
    def title(self) -> str:
        agent, reward = self.settings["agent"], self.settings["reward"].get("name")
        return f"{self.subject}: {agent}, {reward} reward, seed {self.settings.get('seed', 0)}"

    def plot(self) -> Plot:
        """`curves.png`, as a Matplotlib figure."""
        score = self.metrics[0]
        baseline = self.random_scores[score.name].mean if self.random_scores else None
        return plot_run(self.title, self, baseline, self.solved_at)

    def _facts(self) -> dict[str, str]:
        time = duration(self.trained.seconds or 0)
        facts = {
            "folder": str(self.path),
            "trained": f"{counted(self.trained.steps, 'step')} in {time}",
        }
        facts["state"] = "" if self.status == "finished" else self.status
        facts["unlike the preset"] = describe_settings(self.departures)
        facts["solved at"] = f"episode {self.solved_at:,}" if self.solved_at else ""
        facts["note"] = self.post_mortem
        for metric in (metric for metric in self.metrics if metric.name in self.scores):
            mean, interval = mean_and_interval(self.scores[metric.name], metric.is_fraction)
            facts[f"{metric.name} in its test"] = f"{mean} ({interval})" if interval else mean
        return {name: words for name, words in facts.items() if words}

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"  {k}: {words}" for k, words in self._facts().items())])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{html.escape(name)}</th><td style="text-align:left">{html.escape(words)}</td>'
            for name, words in self._facts().items()
        )
        picture = base64.b64encode(self.plot()._repr_png_()).decode()
        image = f'<img alt="Training curves" src="data:image/png;base64,{picture}">'
        # The classes keep a notebook from taking dollar signs in a name for mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>{image}'
