"""Players of the user's choice, measured in the test episodes of a study's trials."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.outside import outside
from rlgames.core.randomness import Stream
from rlgames.core.storage import replacing
from rlgames.experiments.evaluate import measure
from rlgames.runs.config import Config, rules_of
from rlgames.runs.launch import as_reference
from rlgames.runs.lineup import Lineup, NamedPlayer, line_up
from rlgames.runs.outputs import BASELINES_FILE
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.record import FinalTest, RunRecord
from rlgames.runs.results import Baseline, SetUp


def baseline_lineup(choices: Sequence[Any], setups: Mapping[str, Config]) -> Lineup:
    """The baselines as players of the game that all the set-ups play."""
    first, *others = setups.values()
    rules, options = rules_of(first.options), first.options
    own = {*options.marked("personal"), *options.marked("local")}
    for other in (rules_of(config.options) for config in others):
        for key in sorted({*rules, *other} - own):
            if rules.get(key) != other.get(key):
                raise UserError(f"the set-ups differ in {key}, so no one baseline fits them all")
    code = {key: value for key, value in first.named_code.items() if key != "reward"}
    settings = {key: rules[key] for key in rules if key not in options.marked("personal")}
    lineup = line_up(first.game, choices, {**settings, **code, "reward": first.reward})
    for named in lineup.players:
        if named.name in setups:
            raise UserError(f"a set-up is called {named.name} too; give the baseline a LABEL=")
    return lineup


def measure_baselines(lineup: Lineup, setups: Sequence[SetUp[RunRecord]]) -> list[Baseline]:
    """For each seed, each baseline plays all the episodes that any trial of that seed played."""
    episodes: dict[int, int] = {}
    for test in (run.final_test for setup in setups for run in setup.runs if run.final_test):
        episodes[test.seed] = max(episodes.get(test.seed, 1), test.episodes or 1)
    baselines = [Baseline(named.name, []) for named in lineup.players]
    for seed, count in sorted(episodes.items()):
        results = measure(lineup, count, seed, Stream.EVALUATION).players
        for baseline, result in zip(baselines, results, strict=True):
            baseline.results.append(FinalTest(result.metrics, seed=seed, episodes=count))
    return baselines


def save_baselines(baselines: Sequence[Baseline], folder: Path) -> None:
    """Like the study's tables, the file holds those of the latest command."""
    if not baselines:
        (folder / BASELINES_FILE).unlink(missing_ok=True)
        return
    with replacing(folder / BASELINES_FILE) as temporary:
        document = {"baselines": [baseline.as_json() for baseline in baselines]}
        temporary.write_text(json.dumps(document, indent=1))


def baseline_words(choices: Sequence[Any]) -> list[str]:
    """The options that name these baselines on the command line."""

    def word(choice: Any) -> str:
        if isinstance(choice, tuple):
            return f"{choice[0]}={word(choice[1])}"
        choice = choice.saved or choice.name if isinstance(choice, NamedPlayer) else choice
        choice = choice.path if isinstance(choice, SavedPolicy) else choice
        return str(choice) if isinstance(choice, str | Path) else as_reference(outside(choice))

    return [each for choice in choices for each in ("--baseline", word(choice))]
