"""A run as its folder tells it. Its tables need none of the code that it was made with."""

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
from rlgames.core.metrics import Goal, Metric, total
from rlgames.core.outside import code_within
from rlgames.core.progress import duration
from rlgames.core.storage import read_arrays
from rlgames.experiments.statistics import Estimate
from rlgames.games import all_games, find_game
from rlgames.reports.plots import Plot, plot_run
from rlgames.reports.wording import counted, describe_settings, mean_and_interval
from rlgames.runs import loop
from rlgames.runs.config import Config, Table, code_keys, validated
from rlgames.runs.layers import with_code
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.resume import departures, saved_config
from rlgames.runs.run_folder import RunFolder, read_json
from rlgames.runs.settings import BUDGETS
from rlgames.runs.study_folder import RESULT_FILE
from rlgames.runs.trained import Trained, run_trained

UNUSABLE = (UserError, SchemeError)


def holds_run(path: Path) -> bool:
    folder = RunFolder(path)
    others = (folder.policy, folder.metrics, folder.checkpoint.parent)
    return folder.config.is_file() and any(each.exists() for each in others)


class SavedRun:
    """`named` has the user's code that they named again: any `game`, `agent`, `network`..."""

    def __init__(self, path: Path, named: Mapping[str, Any] | None = None) -> None:
        if not holds_run(path):
            raise UserError(f"{path} holds no run" if path.exists() else f"there is no {path}")
        self.path, self.folder, self.named = path, RunFolder(path), named or {}
        self.settings = self.folder.read_settings()

    @classmethod
    def of(cls, run: loop.Run) -> Self:
        """One that has just stopped, as it is in memory."""
        saved, start = cls(run.path), run.config.run.start_from
        saved.game, saved.config, saved.solved_at = run.config.game, run.config, run.solved_at
        saved.log, saved.episodes, saved.policy_steps = run.log, run.episodes, run.policy_steps
        saved.trained = Trained(run.clock.steps, run.seconds, bool(start))
        _ = saved.record  # now, since a later extension would replace it
        return saved

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.path)

    @cached_property
    def game(self) -> Game:
        name = self.settings["game"]
        for game in (*map(find_game, self._named("game")), *all_games().values()):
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
        return saved_config(self.game, self.settings, code_within(code))

    def _named(self, key: str) -> list[Any]:
        given = self.named.get(key)
        return given if isinstance(given, list) else [] if given is None else [given]

    @cached_property
    def policy(self) -> SavedPolicy:
        return SavedPolicy.read(self.path, self.game, self.config.code)

    @cached_property
    def log(self) -> pd.DataFrame:
        return self.folder.read_log()

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self.folder.read_episodes()

    @cached_property
    def trained(self) -> Trained:
        return run_trained(self.log, self.settings)

    @cached_property
    def policy_steps(self) -> int:
        return read_arrays(self.folder.policy, "policy")[0]["steps"]

    @cached_property
    def record(self) -> Table:
        """`test.json`, which a run has once it is finished."""
        return read_json(self.folder.test, "players", "run") if self.folder.test.exists() else {}

    @cached_property
    def solved_at(self) -> int | None:
        if self.record:
            return self.record["run"]["solved_at"]
        # On Windows, reading a checkpoint would keep training from replacing it.
        if self.metrics[0].goal and self.folder.checkpoint.exists() and not self.folder.in_use:
            return (
                int(read_arrays(self.folder.checkpoint, "checkpoint")[1]["log.solved_at"]) or None
            )
        return None

    @cached_property
    def status(self) -> str:
        if self.record or self._result:
            return "finished"
        if self.folder.in_use:
            return "training"
        spent = self.log.assign(minutes=self.log["seconds"] * (1 + 1e-5) / 60).max()  # as rounded
        done = any(spent[unit] >= self.settings[unit] for unit in self.settings.keys() & BUDGETS)
        return "finished" if done else "stopped"

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """They serve to label numbers: without its game, they cannot measure any."""
        if self.record:
            return tuple(
                Metric(
                    **{**each, "goal": each["goal"] and Goal(*each["goal"])},
                    measure=total(each["name"]),
                )
                for each in self.record["run"]["metrics"]
            )
        with suppress(*UNUSABLE):
            if self.game.options.marked("code"):
                return self.game.metrics(self.config.options)
            return self.game.metrics(validated(self.game.options, self.settings))
        names = [name for name in self.log.columns[3:4] if name != "validation"] or ["score"]
        return tuple(Metric(name, total(name)) for name in self._result.get("metrics", names))

    @cached_property
    def _result(self) -> Table:
        file = self.path / RESULT_FILE
        return read_json(file, "metrics", "unfailing") if file.exists() else {}

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """Of its final test. A study's trial keeps only the means."""
        if self.record:
            return _estimates(self.record["players"][-1])
        if not (result := self._result):
            return {}
        if estimates := result.get("estimates"):
            return {name: Estimate(**each) for name, each in estimates.items()}
        unbounded = {metric.name for metric in self.metrics if metric.per and result["unfailing"]}
        return {
            k: Estimate(mean, None, None, k in unbounded) for k, mean in result["metrics"].items()
        }

    @cached_property
    def random_scores(self) -> dict[str, Estimate]:
        return _estimates(self.record["players"][0]) if self.record else {}

    @property
    def test(self) -> pd.DataFrame:
        """Its final test: a row for each metric, and none if it has not had one."""
        rows = {name: (each.mean, each.low, each.high) for name, each in self.scores.items()}
        return pd.DataFrame(rows, ["mean", "low", "high"], dtype=float).T

    @cached_property
    def departures(self) -> Table:
        """From its preset, in all but the agent, the seed and the reward."""
        if self.record:
            return self.record["run"]["departures"]
        with suppress(*UNUSABLE):
            return departures(self.config)
        return {}

    @property
    def subject(self) -> str:
        """The game, with the environment if it has one."""
        with suppress(*UNUSABLE):
            return self.settings.get("env") or self.game.title
        return str(self.settings["game"]).capitalize()

    @property
    def title(self) -> str:
        agent, reward = self.settings["agent"], self.settings["reward"].get("name")
        return f"{self.subject}: {agent}, {reward} reward, seed {self.settings.get('seed', 0)}"

    def plot(self) -> Plot:
        """`curves.png`, as a Matplotlib figure."""
        score = self.metrics[0]
        baseline = self.random_scores[score.name].mean if self.random_scores else None
        return plot_run(self.title, self.log, self.episodes, score, baseline, self.solved_at)

    def _facts(self) -> dict[str, str]:
        time = duration(self.trained.seconds or 0)
        facts = {
            "folder": str(self.path),
            "trained": f"{counted(self.trained.steps, 'step')} in {time}",
        }
        facts["state"] = self.status * (self.status != "finished")
        facts["unlike the preset"] = describe_settings(self.departures)
        facts["solved at"] = f"episode {self.solved_at:,}" if self.solved_at else ""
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


def _estimates(player: Table) -> dict[str, Estimate]:
    return {name: Estimate(**estimate) for name, estimate in player["metrics"].items()}
