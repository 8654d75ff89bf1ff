"""A trial: one set-up trained on one seed, then tested."""

import json
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import cloudpickle

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.outside import IMPORTED, import_sources, users_traceback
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

    def clear_away(self) -> None:
        """After a failure, keep only the settings and the log."""
        folder = RunFolder(self.folder)
        folder.policy.unlink(missing_ok=True)
        for bulk in (folder.checkpoint.parent, self.folder / "snapshots"):
            shutil.rmtree(bulk, ignore_errors=True)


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


# A trial on its way to another process, behind the user's files that it may refer to.
Packed = tuple[dict[str, tuple[Path, bytes]], bytes]


def pack(trial: Trial) -> Packed:
    pickled = cloudpickle.dumps(trial)
    return {name: file for name, file in IMPORTED.items() if name.encode() in pickled}, pickled


def unpack(packed: Packed) -> Trial:
    import_sources(packed[0])
    return cloudpickle.loads(packed[1])


def run_trial(
    config: Config, folder: Path, stop: Callable[[], bool] = lambda: False
) -> Result | None:
    """Start or continue a trial. It gives None if it was stopped."""
    try:
        return _train_and_test(config, folder, stop)
    except Exception as error:
        if trace := users_traceback(error):  # which would not survive the way back
            raise UserError(f"{error}\n{trace}") from None
        raise


def _train_and_test(config: Config, folder: Path, stop: Callable[[], bool]) -> Result | None:
    run = train(config, folder, True, lambda progress: stop(), lambda line: None)
    if run.interrupted:
        return None
    game, player = config.game, SavedPolicy.read(folder, config.game, config.code).player()
    with closing(game.simulator(config.options)) as simulator:
        episodes = game.evaluation_episodes(config.options)
        totals = play_episodes(simulator, player, config.reward, episodes)
    validations = run.log.dropna(subset="validation")
    return Result(
        {metric.name: metric.value(totals) for metric in game.metrics(config.options)},
        any(m.per and not totals[m.per].any() for m in game.metrics(config.options)),
        validations["steps"].tolist(),
        validations["validation"].tolist(),
    )
