"""A trial: one set-up trained on one seed, then tested."""

import json
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.storage import replacing
from rlgames.runs.config import Config
from rlgames.runs.loop import train
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.run_folder import RunFolder, make_folder


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    folder: Path

    @property
    def result_file(self) -> Path:
        return self.folder / "result.json"


@dataclass(frozen=True)
class Result:
    metrics: dict[str, float]
    unfailing: bool  # no test episode ended in failure, so an amount per failure is a lower bound
    steps: list[int]  # of each validation
    scores: list[float]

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


def run_trial(
    config: Config, folder: Path, stop: Callable[[], bool] = lambda: False
) -> Result | None:
    """Start or continue a trial. It gives None if it was stopped."""
    run = train(config, folder, resume=True, report=lambda progress: stop())
    if run.interrupted:
        return None
    game, player = config.game, SavedPolicy.read(folder).player()
    with closing(game.simulator(config.options)) as simulator:
        episodes = game.evaluation_episodes(config.options)
        totals = play_episodes(simulator, player, config.reward, episodes)
    validations = run.log.dropna(subset="validation")
    return Result(
        {metric.name: metric.value(totals) for metric in game.metrics(config.options)},
        not totals["terminated"].any(),
        validations["steps"].tolist(),
        validations["validation"].tolist(),
    )
