"""What follows a run or a study: its test beside random play, and its plots."""

from dataclasses import replace

from rlgames.core.metrics import RETURN
from rlgames.experiments.evaluate import Evaluation, evaluate
from rlgames.experiments.final_test import final_test
from rlgames.experiments.ranking import Ranking
from rlgames.reports.curves import setup_curve
from rlgames.reports.plots import plot_bands, plot_episodes
from rlgames.reports.saved_run import SavedRun
from rlgames.runs.config import dump
from rlgames.runs.lineup import BuiltIn
from rlgames.runs.log import RECENT_EPISODES
from rlgames.runs.loop import Run


def conclude(run: Run) -> tuple[SavedRun, Evaluation | None]:
    """An interrupted run gets its plots alone, since the user is waiting for it to end."""
    evaluation = None if run.interrupted else final_test(run)
    saved, others = SavedRun.of(run), run.config.game.metrics(run.config.options)[1:]
    saved.plot().save(run.folder.curves)
    counts = [m.name for m in others if m.kind == "mean" and not m.per and m != RETURN]
    if len(counts) > 1:
        recent = run.episodes.tail(RECENT_EPISODES)
        plot_episodes(saved.title, run.log, recent, counts[:2]).save(run.folder.episodes_plot)
    return saved, evaluation


def conclude_study(ranking: Ranking) -> None:
    """Plot its validation scores beside random play."""
    config, score, test = ranking.config, ranking.metrics[0], ranking.setups[0].runs[0].final_test
    episodes = test.episodes if test else None
    random = evaluate(config.game, [BuiltIn("random")], dump(config.options), episodes).players[0]
    bands = {
        each.name: setup_curve(each, replace(score, name="validation")) for each in ranking.setups
    }
    title = f"{config.game.title}: {config.agent}, {ranking.seeds} seeds"
    levels = {each.name: each.seeds(score).estimate().mean for each in ranking.baselines}
    levels.setdefault("random", random.metrics[score.name].mean)
    manner = ranking.setups[0].runs[0].manner
    heading = (
        f"{manner.capitalize()} {score.name} in validation: mean over seeds, with its 95% band"
    )
    plot_bands(title, heading, bands, score, levels).save(ranking.folder / "curves.png")
