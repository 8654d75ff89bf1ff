"""The test that ends a run, and `test.json`, which keeps it."""

import json
import math
from functools import partial
from typing import Any

from rlgames.core.metrics import Metric, Totals
from rlgames.core.randomness import Stream
from rlgames.core.storage import replacing, unless_locked
from rlgames.experiments.evaluate import Evaluation, measure
from rlgames.experiments.post_mortem import post_mortem
from rlgames.runs.config import Table, dump
from rlgames.runs.lineup import BuiltIn, line_up
from rlgames.runs.loop import Run
from rlgames.runs.resume import departures


def final_test(
    run: Run, seed: int = 0, stream: Stream = Stream.EVALUATION, beside_random: bool = True
) -> Evaluation:
    """Play the policy as it was saved, and keep the result in the run's folder."""
    config = run.config
    changes = {**dump(config.options), **config.named_code, "reward": config.reward}
    choices = [BuiltIn("random"), run.path] if beside_random else [run.path]
    evaluation = measure(line_up(config.game, choices, changes), run.test_episodes, seed, stream)

    def played_by(choice: Any, **more: Any) -> Totals:
        lineup = line_up(config.game, [choice], {**changes, **more})
        return measure(lineup, run.test_episodes, seed, stream).played[0][0]

    def random() -> Totals:
        return evaluation.played[0][0] if beside_random else played_by(BuiltIn("random"))

    could_sample = evaluation.lineup.players[-1].player.can_sample and not config.run.sample
    sampled = partial(played_by, run.path, sample=True) if could_sample else None
    found = post_mortem(run, evaluation.metrics[0], evaluation.played[-1][0], random, sampled)
    # With these, a table can show the run without any of its code.
    about = {
        "policy_steps": run.policy_steps,
        "solved_at": run.solved_at,
        "is_sequence": any(e.saved and e.saved.episodes_used for e in evaluation.lineup.players),
        "never_came": run.never_came,
        "confirmed_score": run.confirmed_score,
        "post_mortem": found.text,
        "causes": found.causes,
        "departures": departures(config),
        "metrics": [_described(metric) for metric in evaluation.metrics],
    }
    with unless_locked(), replacing(run.folder.test) as temporary:
        temporary.write_text(json.dumps({**evaluation.as_json(), "run": about}, indent=1))
    return evaluation


def _described(metric: Metric) -> Table:
    limits = {end: getattr(metric, end) for end in ("lowest", "highest")}
    fields = {key: getattr(metric, key) for key in ("name", "kind", "per", "goal", "minimize")}
    return fields | {end: limit for end, limit in limits.items() if math.isfinite(limit)}
