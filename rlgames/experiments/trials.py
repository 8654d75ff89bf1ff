"""A trial: one set-up trained on one seed, then tested."""

import json
import math
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.outside import users_traceback
from rlgames.core.randomness import Stream
from rlgames.core.storage import replacing
from rlgames.experiments.drift import Stretches, stretches
from rlgames.experiments.statistics import estimate
from rlgames.experiments.stopping import CHECKS, best_by_check, first_miss
from rlgames.runs.config import Config
from rlgames.runs.loop import Progress, train
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.run_folder import RunFolder, make_folder
from rlgames.runs.settings import LARGEST_SEED

# A search chooses on validation episodes of a seed that no run has, and never on test episodes.
SEARCH_EPISODES = LARGEST_SEED + 1, Stream.VALIDATION


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    folder: Path
    bar: tuple[float, ...] | None = None  # in a search, the scores below which it is stopped early

    @property
    def result_file(self) -> Path:
        return self.folder / "result.json"

    def clear_away(self) -> None:
        """After a failure, keep only the settings and the log."""
        folder = RunFolder(self.folder)
        folder.policy.unlink(missing_ok=True)
        for bulk in (folder.checkpoint.parent, self.folder / "snapshots"):
            shutil.rmtree(bulk, ignore_errors=True)


@dataclass(frozen=True)
class Result:
    metrics: dict[str, float]  # none, if it was stopped early
    unfailing: bool  # no test episode ended in failure, so an amount per failure is a lower bound
    steps: list[int]  # at each validation
    shares: list[float]  # of the budget, at each
    scores: list[float]
    seconds: float  # of training
    stretches: Stretches
    stopped_at: float | None = None  # the check at which it missed its bar
    estimates: dict[str, dict] = field(default_factory=dict)

    def save(self, trial: Trial) -> None:
        """The trial's checkpoint, which is large, has now done its job."""
        make_folder(trial.folder)
        with replacing(trial.result_file) as draft:
            draft.write_text(json.dumps(asdict(self)))
        shutil.rmtree(RunFolder(trial.folder).checkpoint.parent, ignore_errors=True)

    @classmethod
    def load(cls, trial: Trial) -> "Result":
        try:
            return cls(**json.loads(trial.result_file.read_text()))
        except (TypeError, ValueError):
            raise UserError(
                f"{trial.result_file} is damaged; delete its folder to redo it"
            ) from None


def run_trial(trial: Trial, leave: Callable[[], bool] = lambda: False) -> Result | None:
    """Start or continue a trial. It gives None if it had to leave off."""
    try:
        return _train_and_test(trial, leave)
    except Exception as error:
        if trace := users_traceback(error):  # which would not survive the way back
            raise UserError(f"{error}\n{trace}") from None
        raise


def _train_and_test(trial: Trial, leave: Callable[[], bool]) -> Result | None:
    config, game, bar = trial.config, trial.config.game, trial.bar or ()

    def stop(progress: Progress) -> bool:
        bests = [progress.best[1]] * len(CHECKS) if progress.best[1] > -math.inf else []
        return leave() or first_miss(bar, bests, progress.clock.progress) is not None

    run = train(config, trial.folder, True, stop, lambda line: None)
    rows = run.log.dropna(subset="validation")
    shares, scores = _shares(rows, config), rows["validation"].tolist()
    # `stop` is asked by the clock, so only the log gives a verdict that is the same every time.
    missed = first_miss(bar, best_by_check(shares, scores), run.clock.progress) if scores else None
    if missed and shares[0] < 1:
        kept = max(1, sum(share <= missed for share in shares))
        curve = rows["steps"].tolist()[:kept], shares[:kept], scores[:kept]
        return Result({}, False, *curve, run.seconds, [], missed)
    if run.interrupted:
        return None
    player = SavedPolicy.read(trial.folder, game, config.code).player()
    metrics, count = game.metrics(config.options), game.evaluation_episodes(config.options)
    with closing(game.simulator(config.options)) as simulator:
        episodes = (config.run.seed, Stream.EVALUATION) if trial.bar is None else SEARCH_EPISODES
        totals = play_episodes(simulator, player, config.reward, count, *episodes)
    return Result(
        {metric.name: metric.value(totals) for metric in metrics},
        any(metric.per and not totals[metric.per].any() for metric in metrics),
        rows["steps"].tolist(),
        shares,
        scores,
        run.seconds,
        stretches(run.log, metrics[0].name),
        estimates={metric.name: estimate(metric, totals).as_json() for metric in metrics},
    )


def _shares(rows: pd.DataFrame, config: Config) -> list[float]:
    run = config.run
    spent = rows["steps"] if run.steps else rows["episodes"] if run.episodes else rows.seconds / 60
    return (spent / (run.steps or run.episodes or run.minutes)).tolist()
