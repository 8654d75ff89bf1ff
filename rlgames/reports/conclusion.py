"""What follows a run: its test beside random, and its plots."""

from rlgames.experiments.evaluate import Evaluation, evaluate
from rlgames.reports.plots import plot_episodes, plot_run
from rlgames.runs.loop import Run


def conclude(run: Run, test: bool) -> Evaluation:
    """Without `test`, only the plot's baseline is measured."""
    config, game = run.config, run.config.game
    changes = {**config.options.model_dump(), "reward": config.reward}
    evaluation = evaluate(game, [run.path if test else "random"], changes)
    score = evaluation.metrics[0]
    baseline = evaluation.players[0].metrics[score.name].mean
    title = f"{game.title}: {config.agent}, {config.reward.name} reward, seed {config.run.seed}"
    plot_run(run.folder.curves, title, run.log, score, baseline)
    if game.plotted_pair:
        plot_episodes(run.folder.episodes, title, run.log, run.recent_episodes, game.plotted_pair)
    return evaluation
