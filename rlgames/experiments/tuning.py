"""Tuning: a search for good settings, then a study of its winner beside the untuned settings.

The search has one seed and only validation episodes. The study has the seeds after that one, and
the evaluation episodes. So nothing that chose the winner plays a part in its score.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from rlgames.core.digests import digest
from rlgames.core.errors import UserError, require_within
from rlgames.core.game import Game
from rlgames.core.schedule import Schedule
from rlgames.core.storage import replacing, unless_locked
from rlgames.experiments.baselines import baseline_lineup
from rlgames.experiments.compare import Layers, fair_settings, study_base, study_of
from rlgames.experiments.plan import Plan, claimed_folder, read_plan, update_plan
from rlgames.experiments.ranges import Range
from rlgames.experiments.ranking import Ranking
from rlgames.experiments.search import Attempt, Search
from rlgames.experiments.study import MOST_TRIALS, Execution, Reporter, Study, check, complete
from rlgames.experiments.sweep import (
    Axis,
    name_of,
    require_one_score,
    setup_at,
    shown,
    sweep_launch,
    sweep_layers,
)
from rlgames.experiments.tables import write_csv
from rlgames.runs.config import Config, Table
from rlgames.runs.folders import make_folder
from rlgames.runs.layers import amend, as_layer

TUNED, UNTUNED = "tuned", "untuned"
SEARCH_FILE, PLOT_FILE = "search.csv", "tuning.png"
CONFIG_FILE, REWARD_FILE = "winner.toml", "winner-reward.toml"
RESULT_FILES = ("results.csv", "trials.csv", "curves.png", PLOT_FILE, CONFIG_FILE, REWARD_FILE)


@dataclass(frozen=True)
class Tuning:
    axes: dict[str, Axis]
    trials: int
    layers: Layers
    shared: Table  # the settings that every trial needs for a tuned reward to be judged fairly
    probes: Study  # the untuned settings, and set-ups with each listed value and each range's ends

    def setup(self, values: Table) -> Config:
        return amend(setup_at(self.probes.first.game, self.layers, values), self.shared)

    @property
    def ranges(self) -> dict[str, str]:
        return {
            key: str(axis) if isinstance(axis, Range) else "one of " + ", ".join(map(shown, axis))
            for key, axis in self.axes.items()
        }

    @cached_property
    def plan(self) -> Plan:
        """The probes take in every file and all the code that a trial might use."""
        parts = dict(self.probes.plan)
        return {"ranges": self.ranges, "settings": parts.pop("setups"), **parts}

    def retest(self, setups: Mapping[str, Config]) -> Study:
        fresh = {"seed": self.probes.first.run.seed + 1}
        return replace(self.probes, setups={k: amend(each, fresh) for k, each in setups.items()})


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    attempts: list[Attempt]
    winner: Attempt
    ranking: Ranking  # of the winner and the untuned settings, on fresh seeds

    @property
    def verdict(self) -> str:
        setups = self.ranking.setups
        if len(setups) < 2 or min(len(setup.tests) for setup in setups) < 2:
            return "unknown"
        if UNTUNED in self.ranking.within_noise_of(TUNED):
            return "within noise"
        return "better" if setups[0].name == TUNED else "worse"

    @property
    def files(self) -> dict[str, Path]:
        files = {"config": CONFIG_FILE, "table": SEARCH_FILE, "plot": PLOT_FILE}
        if any(key.partition(".")[0] == "reward" for key in self.tuning.axes):
            files["reward"] = REWARD_FILE
        return {key: self.ranking.folder / name for key, name in files.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "ranges": self.tuning.ranges,
            "winner": _plain(self.winner.values),
            "winning_trial": self.winner.number,
            "verdict": self.verdict,
            "files": {key: str(path) for key, path in self.files.items()},
            "search": _rows(self.attempts),
        }


def tuning_of(
    game: Game, axes: Mapping[str, Axis], trials: int, seeds: int | None = None, layers: Layers = ()
) -> Tuning:
    require_within("trials", trials, 1, MOST_TRIALS)
    layers = sweep_layers(axes, layers)
    ends = {k: [a.low, a.high] if isinstance(a, Range) else list(a) for k, a in axes.items()}
    lowest = {key: values[0] for key, values in ends.items()}
    corners = [{**lowest, key: value} for key, values in ends.items() for value in values]
    probes = {name_of(values): setup_at(game, layers, values) for values in corners}
    axes = {
        key: replace(axis, whole=_is_whole(key, probes, lowest, axis))
        if isinstance(axis, Range)
        else axis
        for key, axis in axes.items()
    }
    untuned, given = study_base(game, layers), [*layers, dict.fromkeys(axes, True)]
    if untuned.run.until is not None:
        raise UserError("tuning compares its trials at equal budgets, so leave out --until")
    require_one_score([untuned, *probes.values()])
    study = study_of("tune", probes, seeds, given, _flattened_schedules(untuned, axes))
    shared = fair_settings("tune", {**probes, UNTUNED: untuned}, given)[0]
    launch = sweep_launch(untuned, axes, layers)
    launch.words += ["--trials", str(trials)]
    study = replace(study, setups={UNTUNED: amend(untuned, shared), **study.setups}, launch=launch)
    return Tuning(dict(axes), trials, layers, shared, study)


def _is_whole(key: str, probes: Mapping[str, Config], point: Table, axis: Range) -> bool:
    """By what the setting makes of the ends: `gamma=0..1` is not, and `steps=1e5..1e6` is."""

    def held(end: float) -> Any:
        value: Any = probes[name_of({**point, key: end})].as_table()
        path = as_layer(key, None)
        while path and isinstance(value, Mapping):  # a constant schedule is a bare number
            [(name, path)] = path.items()
            value = value.get(name)
        return value[0] if isinstance(value, list) else value

    return all(type(held(end)) is int for end in (axis.low, axis.high))


def _flattened_schedules(untuned: Config, axes: Mapping[str, Axis]) -> list[str]:
    return [
        f"Untuned, {key} goes from {value.start:g} to {value.end:g}; tuned, it is constant. "
        f"To keep the schedule, vary {key}.start or {key}.end."
        for key, value in untuned.learner
        if isinstance(value, Schedule) and value.start != value.end
        if isinstance(axes.get(key), Range)
    ]


def run_tuning(
    tuning: Tuning,
    execution: Execution,
    report_search: Reporter = lambda *_: None,
    report_retest: Reporter = lambda *_: None,
) -> Tuned:
    """Run what the folder lacks, of the search and then of the study."""
    probes = tuning.probes
    untuned = tuning.retest({UNTUNED: probes.first})
    untuned.trials(Path())  # checks their seeds
    if execution.baselines:  # checks that none has the name of a set-up
        baseline_lineup(execution.baselines, dict.fromkeys((TUNED, UNTUNED), probes.first))
    check(replace(probes, seeds=1), execution)
    with claimed_folder(probes.name, tuning.plan, execution.out) as folder:
        if "setups" not in read_plan(folder):
            update_plan(folder, {"setups": untuned.plan["setups"]})
        search = Search(tuning.axes, tuning.setup, probes, tuning.trials, folder)
        attempts = search.run(execution, report_search)
        with unless_locked(), replacing(folder / SEARCH_FILE) as temporary:
            write_csv(pd.DataFrame(_rows(attempts), dtype=object), temporary)
        finished = [each for each in attempts if each.state == "finished"]
        if not finished:
            first = attempts[0]
            raise UserError(f"every trial failed. {first.trial.name} failed: {first.failure}")
        winner = max(finished, key=lambda each: each.rank)
        study = tuning.retest({TUNED: winner.config, UNTUNED: probes.first})
        _set_former_winner_aside(study, folder)
        notes = [*probes.notes, *_search_notes(attempts, tuning.trials)]
        ranking = complete(replace(study, notes=notes), folder, execution, report_retest)
        tuned = Tuned(tuning, attempts, winner, ranking)
        _write_winner(study.first, tuned.files)
    return tuned


def _set_former_winner_aside(study: Study, folder: Path) -> None:
    """More trials may bring another winner. The runs of the one before are then set aside."""

    def former_place(setups: Table) -> Path:
        return folder / "search" / "former-winners" / digest(json.dumps(setups[TUNED]))

    setups, place = study.plan["setups"], study.trials(folder)[0].folder.parent
    before = read_plan(folder)["setups"]
    if TUNED in before and former_place(before) != former_place(setups):
        for name in RESULT_FILES:
            (folder / name).unlink(missing_ok=True)
        if place.exists():
            make_folder(former_place(before).parent)
            place.rename(former_place(before))
    update_plan(folder, {"setups": setups})
    if former_place(setups).exists() and not place.exists():
        former_place(setups).rename(place)


def _write_winner(config: Config, files: Mapping[str, Path]) -> None:
    table = config.as_table()
    tables = {"config": table, "reward": {k: v for k, v in table["reward"].items() if k != "name"}}
    for key in tables.keys() & files.keys():
        with unless_locked(), replacing(files[key]) as temporary:
            temporary.write_text(tomli_w.dumps(tables[key]), encoding="utf-8")


def _search_notes(attempts: list[Attempt], trials: int) -> list[str]:
    notes = []
    if len(attempts) < trials:
        notes.append(f"The search found only {len(attempts)} different set-ups.")
    if failed := [each for each in attempts if each.state == "failed"]:
        count = f"{len(failed)} of the search's trials failed"
        notes.append(f"{count}. The first, {failed[0].trial.name}: {failed[0].failure}")
    return notes


def _rows(attempts: list[Attempt]) -> list[Table]:
    return [
        {
            "trial": each.number,
            **_plain(each.values),
            "outcome": each.state,
            "trained_steps": None if each.failure else int(each.validations["steps"].iloc[-1]),
            "search_score": each.score,
        }
        for each in attempts
    ]


def _plain(values: Table) -> Table:
    return {k: v if isinstance(v, int | float) else shown(v) for k, v in values.items()}
