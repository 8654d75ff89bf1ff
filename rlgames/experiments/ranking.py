"""A study's results: set-ups ranked by the game's own score, with intervals across seeds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlgames.core.metrics import RETURN, Metric
from rlgames.core.storage import replacing, unless_locked
from rlgames.experiments.drift import Drift, find_drift, stretches
from rlgames.experiments.evaluate import ResultRow, shared_and_own
from rlgames.experiments.tables import metric_columns, write_csv
from rlgames.runs.config import Config, Table, rules_of
from rlgames.runs.record import RunRecord
from rlgames.runs.results import Baseline, SetUp, Tested


@dataclass(frozen=True)
class Ranking:
    configs: dict[str, Config]  # of each set-up
    setups: list[SetUp[RunRecord]]  # those that have a tested trial, best first
    seeds: int
    folder: Path
    notes: list[str]
    failures: list[str]
    baselines: list[Baseline]

    @property
    def config(self) -> Config:
        """That of the set-up which was named first."""
        return next(iter(self.configs.values()))

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """Those that all set-ups have. A return is in its own scheme's units, so it is left out."""
        runs = [run for setup in self.setups for run in setup.runs]
        own = [m for m in self.config.game.metrics(self.config.options) if m != RETURN]
        return tuple(metric for metric in own if all(metric.name in run.scores for run in runs))

    @cached_property
    def settings(self) -> Table:
        """Those of the game, as far as all set-ups share them."""
        return shared_and_own([rules_of(config.options) for config in self.configs.values()])[0]

    @cached_property
    def ranked(self) -> list[Tested]:
        """The set-ups and the baselines together, best first."""
        return sorted([*self.setups, *self.baselines], key=lambda each: each.place(self.metrics[0]))

    @cached_property
    def results(self) -> list[ResultRow]:
        return [
            ResultRow(
                each.name,
                {metric.name: each.seeds(metric).estimate() for metric in self.metrics},
                trained=each.trained if isinstance(each, SetUp) else None,
            )
            for each in self.ranked
        ]

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Of each seed of each set-up and baseline."""
        return {each.name: each.seeds(self.metrics[0]).means for each in self.ranked}

    @cached_property
    def drifts(self) -> dict[str, Drift]:
        score, drifts = self.metrics[0], {each.name: Drift(None) for each in self.baselines}
        for setup in self.setups:
            seeds = [stretches(run.log, score.name) for run in setup.runs]
            drifts[setup.name] = find_drift(seeds, score.sign)
        return drifts

    def within_noise_of(self, name: str) -> list[str]:
        """The set-ups and baselines whose score cannot be told from this one's."""
        own = next(each for each in self.ranked if each.name == name)
        others = [each for each in self.ranked if each is not own]
        return [each.name for each in others if not own.differs_from(each, self.metrics[0])]

    def _baseline_mark(self, name: str) -> dict[str, bool]:
        """A column that only a study with baselines has."""
        return {"baseline": name not in self.configs} if self.baselines else {}

    def as_json(self) -> dict[str, Any]:
        results = [
            {
                **result.as_json(),
                **self._baseline_mark(result.name),
                "scores": self.scores[result.name].tolist(),
                "within_noise_of": self.within_noise_of(result.name),
                "return_rose_score_fell": (drift := self.drifts[result.name]).found,
                "in_training": {"return": drift.returns, "score": drift.scores},
            }
            for result in self.results
        ]
        return {
            "game": self.config.game.name,
            "seeds": self.seeds,
            "settings": self.settings,
            "ranked_by": self.metrics[0].name,
            "folder": str(self.folder),
            "results": results,
            "notes": self.notes,
            "failures": self.failures,
        }

    def as_frame(self) -> pd.DataFrame:
        best = self.results[0].name
        return pd.DataFrame(
            {
                "name": result.name,
                **self._baseline_mark(result.name),
                "seeds": len(self.scores[result.name]),
                **metric_columns(result.metrics),
                "within_noise_of_best": result.name in (best, *self.within_noise_of(best)),
                **{k: v for k, v in result.as_row().items() if k.startswith("trained_")},
                "return_rose_score_fell": self.drifts[result.name].found,
            }
            for result in self.results
        )

    def save(self) -> None:
        """The files hold no times, so that the same study gives the same files."""
        in_order = sorted(self.setups, key=lambda setup: list(self.configs).index(setup.name))
        rows = [
            {
                "name": setup.name,
                "seed": run.settings["seed"],
                **{name: estimate.mean for name, estimate in run.scores.items()},
                "trained_steps": run.trained.steps,
            }
            for setup in in_order
            for run in setup.runs
        ]
        trials = pd.DataFrame(rows).sort_values("seed", kind="stable")
        results = self.as_frame().drop(columns="trained_seconds").astype({"trained_steps": "Int64"})
        for name, table in (("results.csv", results), ("trials.csv", trials)):
            with unless_locked(), replacing(self.folder / name) as temporary:
                write_csv(table, temporary)
