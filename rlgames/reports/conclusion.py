"""What follows a run or a study: its test beside random play, and its plots."""

import json
import math

from rlgames.core.metrics import RETURN, Metric
from rlgames.core.storage import replacing, unless_locked
from rlgames.experiments.evaluate import Evaluation, evaluate
from rlgames.experiments.ranking import Ranking
from rlgames.reports.plots import plot_bands, plot_episodes, plot_run
from rlgames.reports.saved_run import SavedRun
from rlgames.runs.config import Table, dump
from rlgames.runs.lineup import BuiltIn
from rlgames.runs.log import RECENT_EPISODES
from rlgames.runs.loop import Run


def conclude(run: Run) -> Evaluation | None:
    """An interrupted run gets its plots alone, since the user is waiting for it to end."""
    config, game = run.config, run.config.game
    score, *others = game.metrics(config.options)
    evaluation, baseline, title = None, None, SavedRun.of(run).title
    if not run.interrupted:
        changes = {**dump(config.options), **config.named_code, "reward": config.reward}
        evaluation = evaluate(game, [run.path], changes, run.test_episodes)
        _keep_test(run, evaluation)
        baseline = evaluation.players[0].metrics[score.name].mean
    plot_run(title, run.log, run.episodes, score, baseline, run.solved_at).save(run.folder.curves)
    counts = [m.name for m in others if m.kind == "mean" and not m.per and m != RETURN]
    if len(counts) > 1:
        recent = run.episodes.tail(RECENT_EPISODES)
        plot_episodes(title, run.log, recent, counts[:2]).save(run.folder.episodes_plot)
    return evaluation


def _keep_test(run: Run, evaluation: Evaluation) -> None:
    """As `evaluate --json` gives it, with what a table needs without the run's code."""
    about = {
        "policy_steps": run.policy_steps,
        "solved_at": run.solved_at,
        "departures": SavedRun.of(run).departures,
        "metrics": [_described(metric) for metric in evaluation.metrics],
    }
    with unless_locked(), replacing(run.folder.test) as draft:
        draft.write_text(json.dumps({**evaluation.as_json(), "run": about}, indent=1))


def _described(metric: Metric) -> Table:
    limits = {end: getattr(metric, end) for end in ("lowest", "highest")}
    fields = {key: getattr(metric, key) for key in ("name", "kind", "per", "goal", "minimize")}
    return fields | {end: limit for end, limit in limits.items() if math.isfinite(limit)}


def conclude_study(ranking: Ranking) -> None:
    config, score = ranking.config, ranking.metrics[0]
    random = evaluate(config.game, [BuiltIn("random")], dump(config.options)).players[0]
    title = f"{config.game.title}: {config.agent}, {ranking.seeds} seeds"
    baseline = random.metrics[score.name].mean
    heading = f"Greedy {score.name} in validation: mean over seeds, with its 95% band"
    plot_bands(title, heading, ranking.bands, score, baseline).save(ranking.folder / "curves.png")
