"""A trial: one set-up trained on one seed, then tested. Its folder is that of an ordinary run."""

import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rlgames.core import lifetime
from rlgames.core.errors import UserError
from rlgames.core.outside import users_traceback
from rlgames.core.randomness import Stream
from rlgames.core.storage import replacing
from rlgames.experiments.final_test import final_test
from rlgames.experiments.stopping import CHECKS, first_miss, scores_by_check
from rlgames.runs.config import Config
from rlgames.runs.log import saved_validations
from rlgames.runs.loop import Progress, train
from rlgames.runs.run_folder import RunFolder, read_json
from rlgames.runs.settings import LARGEST_SEED

# A search chooses on validation episodes of a seed that no run has, and never on test episodes.
SEARCH_SEED = LARGEST_SEED + 1
STOPPED_FILE = "stopped.json"
LOCK_SECONDS = 30  # for a worker of a study that was killed to save its trial and leave


@dataclass(frozen=True)
class Trial:
    name: str
    config: Config
    folder: Path
    # In a search, the signed score that it must have at each check, or else be stopped early.
    thresholds: tuple[float, ...] | None = None

    @property
    def is_tested(self) -> bool:
        return RunFolder(self.folder).test.exists()

    @property
    def stopped_at(self) -> float | None:
        """The check at which it was stopped early, if it was."""
        file = self.folder / STOPPED_FILE
        return read_json(file, "at")["at"] if file.exists() else None

    @property
    def is_done(self) -> bool:
        return self.is_tested or self.stopped_at is not None

    def validations(self) -> pd.DataFrame:
        """A row for each: `steps`, `share` of the budget, `score`, and the `saved` policy's score.

        A trial trains on for a moment after it has missed a check. That part is left out, since
        it depends on the clock.
        """
        log = RunFolder(self.folder).read_log().dropna(subset="validation")
        shares = self.config.run.spent(log["steps"], log["episodes"], log["seconds"])
        columns = {"share": shares, "score": log["validation"], "saved": saved_validations(log)}
        rows = pd.DataFrame({"steps": log["steps"], **columns})
        if (stopped_at := self.stopped_at) is None:
            return rows
        return rows[: max(1, int((shares <= stopped_at).sum()))]

    def signed_scores(self) -> list[float]:
        """Its saved policy's score at each check, signed so that more is better."""
        rows, sign = self.validations(), self.config.game.metrics(self.config.options)[0].sign
        return scores_by_check(rows["share"].tolist(), (sign * rows["saved"]).tolist())


@lifetime.command()
def run_trial(trial: Trial) -> bool:
    """Start or continue a trial, and say whether it is now done. A signal makes it leave off."""
    deadline = time.monotonic() + LOCK_SECONDS
    while RunFolder(trial.folder).in_use and time.monotonic() < deadline:
        time.sleep(0.1)
    try:
        if not trial.is_done:
            _train_and_test(trial)
    except Exception as error:
        if trace := users_traceback(error):  # which would not survive the way back
            raise UserError(f"{error}\n{trace}") from None
        raise
    if trial.is_done:  # its checkpoint, which is large, has done its job
        shutil.rmtree(RunFolder(trial.folder).checkpoint.parent, ignore_errors=True)
    return trial.is_done


def _train_and_test(trial: Trial) -> None:
    cleared = 0  # the checks that it has passed

    def missed_check(progress: float) -> float | None:
        """The verdict comes from the log, so it is the same however often it is asked for."""
        nonlocal cleared
        reached = sum(check < progress for check in CHECKS)
        if not trial.thresholds or reached == cleared:
            return None
        shares = trial.validations()["share"]
        if not len(shares) or shares.iloc[0] >= 1:
            return None
        missed = first_miss(trial.thresholds, trial.signed_scores(), progress)
        cleared = cleared if missed else reached
        return missed

    def should_stop(progress: Progress) -> bool:
        return missed_check(progress.clock.progress) is not None

    run = train(trial.config, trial.folder, True, should_stop, lambda line: None)
    if missed := missed_check(run.clock.progress):
        with replacing(trial.folder / STOPPED_FILE) as temporary:
            temporary.write_text(json.dumps({"at": missed}))
    elif trial.thresholds is not None and not run.interrupted:
        final_test(run, SEARCH_SEED, Stream.VALIDATION, beside_random=False)
    elif not run.interrupted:
        # With episodes of its own for each seed, the spread of the seeds shows their luck too.
        final_test(run, trial.config.run.seed, beside_random=False)
