"""What follows a run or a study: its test beside random play, and its plots."""

from rlgames.core.metrics import RETURN
from rlgames.experiments.evaluate import Evaluation, evaluate
from rlgames.experiments.ranking import Ranking
from rlgames.reports.plots import plot_bands, plot_episodes, plot_run
from rlgames.runs.config import dump
from rlgames.runs.lineup import BuiltIn
from rlgames.runs.loop import Run


def conclude(run: Run, test: bool) -> Evaluation:
    """Without `test`, only the plot's baseline is measured."""
    config, game = run.config, run.config.game
    changes = {**dump(config.options), **config.named_code, "reward": config.reward}
    evaluation = evaluate(game, [run.path if test else BuiltIn("random")], changes)
    score, *others = game.metrics(config.options)
    baseline = evaluation.players[0].metrics[score.name].mean
    title = f"{game.title}: {config.agent}, {config.reward.name} reward, seed {config.run.seed}"
    plot_run(run.folder.curves, title, run.log, score, baseline)
    counts = [m.name for m in others if m.kind == "mean" and not m.per and m != RETURN]
    if len(counts) > 1:
        plot_episodes(run.folder.episodes_plot, title, run.log, run.recent_episodes, counts[:2])
    return evaluation


def conclude_study(ranking: Ranking) -> None:
    config, score = ranking.config, ranking.metrics[0]
    random = evaluate(config.game, [BuiltIn("random")], dump(config.options)).players[0]
    title = f"{config.game.title}: {config.agent}, {ranking.seeds} seeds"
    baseline = random.metrics[score.name].mean
    plot_bands(ranking.folder / "curves.png", title, ranking.bands, score, baseline)
