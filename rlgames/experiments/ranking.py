"""A study's results: set-ups ranked by the game's own score, with intervals across seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from rlgames.core.metrics import RETURN, Metric
from rlgames.core.storage import replacing, unless_locked
from rlgames.experiments.drift import Drift, find_drift
from rlgames.experiments.evaluate import Standing, shared_and_own
from rlgames.experiments.statistics import Estimate, Seeds, student
from rlgames.experiments.tables import metric_columns, write_csv
from rlgames.experiments.trials import Result, Trial
from rlgames.runs.config import Config, Table, rules_of
from rlgames.runs.trained import Trained

Finished = Sequence[tuple[Trial, Result]]


@dataclass(frozen=True)
class Ranking:
    config: Config  # of the first trial
    seeds: int
    folder: Path
    metrics: tuple[Metric, ...]
    standings: list[Standing]  # best first
    scores: dict[str, np.ndarray]  # of each seed
    samples: dict[str, Seeds]
    bands: dict[str, list[np.ndarray]]  # steps, and the mean, low and high validation score
    drifts: dict[str, Drift]
    settings: Table  # of the game, as far as all set-ups share them
    notes: list[str]
    failures: list[str]

    def within_noise_of(self, name: str) -> list[str]:
        """The set-ups whose score cannot be told from this one's."""
        others = [each.name for each in self.standings if each.name != name]
        return [
            other for other in others if not self.samples[name].differs_from(self.samples[other])
        ]

    def as_json(self) -> dict[str, Any]:
        results = [
            {
                **standing.as_json(),
                "scores": self.scores[standing.name].tolist(),
                "within_noise_of": self.within_noise_of(standing.name),
                "return_rose_score_fell": (drift := self.drifts[standing.name]).found,
                "in_training": {"return": drift.returns, "score": drift.scores},
            }
            for standing in self.standings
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
        best = self.standings[0].name
        return pd.DataFrame(
            {
                "name": standing.name,
                "seeds": len(self.scores[standing.name]),
                **metric_columns(standing.metrics),
                "within_noise_of_best": standing.name in (best, *self.within_noise_of(best)),
                **{k: v for k, v in standing.as_row().items() if k.startswith("trained_")},
                "return_rose_score_fell": self.drifts[standing.name].found,
            }
            for standing in self.standings
        )


def rank(
    finished: Finished, seeds: int, folder: Path, notes: list[str], failures: list[str]
) -> Ranking:
    config, groups = finished[0][0].config, _by_name(finished)
    # A return is in its own scheme's units, so it can rank nothing.
    metrics = tuple(
        metric
        for metric in config.game.metrics(config.options)
        if metric != RETURN and all(metric.name in result.metrics for _, result in finished)
    )
    configs = {trial.name: trial.config for trial, _ in finished}
    standings = [
        Standing(
            name,
            {metric.name: _seeds(metric, results).estimate() for metric in metrics},
            trained=_trained(results, configs[name]),
        )
        for name, results in groups.items()
    ]
    standings.sort(key=lambda standing: -standing.metrics[metrics[0].name].mean)
    scores = {name: _values(metrics[0], results) for name, results in groups.items()}
    bands = {each.name: _band(metrics[0], groups[each.name]) for each in standings}
    drifts = {name: find_drift([r.stretches for r in results]) for name, results in groups.items()}
    settings = shared_and_own([rules_of(trial.config.options) for trial, _ in finished])[0]
    return Ranking(
        config,
        seeds,
        folder,
        metrics,
        standings,
        scores,
        {name: _seeds(metrics[0], results) for name, results in groups.items()},
        bands,
        drifts,
        settings,
        notes,
        failures,
    )


def save_ranking(ranking: Ranking, finished: Finished) -> None:
    """The files hold no times, so that the same study gives the same files."""
    trials = pd.DataFrame(
        {
            "name": t.name,
            "seed": t.config.run.seed,
            **result.metrics,
            "trained_steps": result.steps[-1],
        }
        for t, result in finished
    )
    results = ranking.as_frame().drop(columns="trained_seconds")
    for name, table in (("results.csv", results), ("trials.csv", trials)):
        with unless_locked(), replacing(ranking.folder / name) as draft:
            write_csv(table, draft)


def _by_name(finished: Finished) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for trial, result in finished:
        groups.setdefault(trial.name, []).append(result)
    return groups


def _trained(results: list[Result], config: Config) -> Trained:
    steps, seconds = fmean(r.steps[-1] for r in results), fmean(r.seconds for r in results)
    return Trained(round(steps), seconds, bool(config.run.start_from))


def _values(metric: Metric, results: list[Result]) -> np.ndarray:
    return np.array([result.metrics[metric.name] for result in results])


def _seeds(metric: Metric, results: list[Result]) -> Seeds:
    return Seeds(metric, [Estimate(**result.estimates[metric.name]) for result in results])


def _band(score: Metric, results: list[Result]) -> list[np.ndarray]:
    """Under a budget of episodes or minutes, seeds differ in steps. The shortest sets the grid."""
    steps = np.array(min((result.steps for result in results), key=lambda each: each[-1]))
    curves = np.array([np.interp(steps, result.steps, result.scores) for result in results])
    points = [student(column, score.limits) for column in curves.T]
    return [steps, *np.array([(point.mean, point.low, point.high) for point in points], float).T]
