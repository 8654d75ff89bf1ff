"""Trials on a Ray cluster. Settings go out and results come back through Ray, so no disk is shared.

Every node needs the same release of rlgames installed.
"""

import logging
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path

from rlgames.core.errors import UserError, import_extra
from rlgames.core.storage import replacing
from rlgames.experiments.local_executor import ATTEMPTS, Outcome
from rlgames.experiments.trials import Result, Trial, run_trial
from rlgames.runs.config import Config
from rlgames.runs.layers import amend
from rlgames.runs.run_folder import RunFolder, make_folder

Files = dict[str, bytes]


def run_on_ray(trials: Sequence[Trial], address: str) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. A connection that the caller made already is used, and left open."""
    ray = import_extra("ray", "ray")
    ours = not ray.is_initialized()
    if ours:
        try:
            ray.init(
                address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False
            )
        except (ConnectionError, ValueError) as error:
            raise UserError(
                f"cannot reach Ray at '{address}': {str(error).splitlines()[0]}"
            ) from None
    work, running = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_work), {}
    try:
        for trial in trials:
            running[work.remote(trial.config, _starting_policy(trial.config))] = trial
        while running:
            [done], _ = ray.wait(list(running))
            trial = running.pop(done)
            try:
                result, files = ray.get(done)
            except ray.exceptions.RayError as error:
                yield trial, str(getattr(error, "cause", error)).splitlines()[0]
                continue
            make_folder(trial.folder)
            for name, content in files.items():
                with replacing(trial.folder / Path(name).name) as draft:
                    draft.write_bytes(content)
            RunFolder(trial.folder).write_config(trial.config)
            yield trial, result
    finally:
        for task in running:
            ray.cancel(task, force=True)
        if ours:
            ray.shutdown()


def _starting_policy(config: Config) -> bytes | None:
    if not config.run.start_from:
        return None
    path = Path(config.run.start_from)
    return (RunFolder(path).policy if path.is_dir() else path).read_bytes()


def _work(config: Config, starting_policy: bytes | None) -> tuple[Result, Files]:
    with tempfile.TemporaryDirectory(prefix="rlgames-") as scratch:
        if starting_policy:
            (start := Path(scratch, "start.safetensors")).write_bytes(starting_policy)
            config = amend(config, {"start_from": str(start)})
        folder = RunFolder(Path(scratch, "run"))
        result = run_trial(config, folder.path)
        if result is None:
            raise SystemExit(1)  # the node is shutting down; Ray runs the trial again elsewhere
        return result, {file.name: file.read_bytes() for file in (folder.policy, folder.metrics)}
