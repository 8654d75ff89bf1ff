"""Trials on a Ray cluster. Settings go out and results come back through Ray, so no disk is shared.

Every node needs the same release of rlgames installed.
"""

import logging
import os
import re
import tempfile
import textwrap
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from rlgames.core.errors import UserError, import_extra
from rlgames.core.outside import Packed, pack, unpack
from rlgames.core.storage import replacing
from rlgames.experiments.local_executor import ATTEMPTS, NO_GPU, Outcome, need_gpu
from rlgames.experiments.trials import Trial, run_trial
from rlgames.runs.config import Config
from rlgames.runs.folders import make_folder
from rlgames.runs.layers import amend
from rlgames.runs.run_folder import RunFolder

Files = dict[str, bytes]

_CLUSTER = re.compile(r"\w+://\S+|\S+:\d+")


def require_cluster_address(address: str | None) -> None:
    """Refuse what would make Ray start a head node, which queries cloud metadata addresses.

    None, which asks for no Ray, passes.
    """
    if address is None:
        return
    source = "ray"
    if address == "auto":  # Ray prefers this variable, and otherwise only looks for a cluster
        source, address = "RAY_ADDRESS", os.environ.get("RAY_ADDRESS") or "auto"
    if address != "auto" and not (isinstance(address, str) and _CLUSTER.fullmatch(address)):
        raise UserError(
            f"{source} cannot be '{address}': it should be the address of a running cluster, such "
            "as ray://HOST:10001. Without --ray, trials run in parallel on this machine"
        )


def run_on_ray(trials: Sequence[Trial], address: str) -> Generator[Outcome, None, None]:
    """As `run_locally`. A connection that the caller made already is used, and left open."""
    require_cluster_address(address)
    ray = import_extra("ray", "ray")
    ours = not ray.is_initialized()
    try:
        if ours:
            _connect(ray, address)
        yield from _outcomes(ray, trials)
    except ConnectionError as error:
        raise UserError(
            f"lost Ray at '{address}': {_summary(error)}. The same command continues the study"
        ) from None
    finally:
        if ours:
            ray.shutdown()


def _connect(ray: ModuleType, address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except Exception as error:  # Ray and gRPC raise many kinds
        raise UserError(f"cannot use Ray at '{address}': {_summary(error)}") from None


def _outcomes(ray: ModuleType, trials: Sequence[Trial]) -> Iterator[Outcome]:
    def connected(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not ray.is_initialized():  # in which case Ray's functions start a head node
            raise ConnectionError("the connection is closed")
        return function(*arguments, **options)

    gpus, running = int(need_gpu(trials)), dict[Any, Trial]()
    if gpus and not connected(ray.cluster_resources).get("GPU"):
        raise UserError("device cuda needs a GPU, and the Ray cluster has none; try --device cpu")
    work = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=ATTEMPTS - 1)(_work)
    release, taken = version("rlgames"), 0
    try:
        while running or taken < len(trials):
            for trial in trials[taken:]:
                start = _starting_policy(trial.config)
                running[connected(work.remote, pack(trial), start, release)] = trial
            taken = len(trials)
            [done], _ = connected(ray.wait, list(running))
            trial = running.pop(done)
            try:
                files = connected(ray.get, done)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or error
                yield trial, str(cause) if isinstance(cause, UserError) else _summary(cause)
                continue
            make_folder(trial.folder)
            RunFolder(trial.folder).write_config(trial.config)
            # The JSON files come last, since one of them marks the trial as done.
            for name in sorted(files, key=lambda name: name.endswith(".json")):
                with replacing(trial.folder / Path(name).name) as temporary:
                    temporary.write_bytes(files[name])
            yield trial, None
    finally:
        with suppress(ConnectionError):
            for task in running:
                connected(ray.cancel, task, force=True)


def _summary(error: BaseException) -> str:
    """One line. A version mismatch takes several, and some errors hold the cluster's traceback."""
    lines = str(error).strip().splitlines()
    if any(line.endswith("(most recent call last):") for line in lines):
        lines = lines[-1:]
    return textwrap.shorten(" ".join(lines), 300, placeholder=" ...") or type(error).__name__


def _starting_policy(config: Config) -> bytes | None:
    return Path(config.run.start_from).read_bytes() if config.run.start_from else None


def _work(packed: Packed, starting_policy: bytes | None, release: str) -> Files:
    if version("rlgames") != release:
        raise UserError(f"its node has rlgames {version('rlgames')}, and needs {release}")
    trial = unpack(packed)
    config = trial.config
    if config.run.device != "cuda":
        os.environ.update(NO_GPU)
    with tempfile.TemporaryDirectory(prefix="rlgames-") as scratch:
        if starting_policy:
            (start := Path(scratch, "start.safetensors")).write_bytes(starting_policy)
            config = amend(config, {"start_from": str(start)})
        folder = RunFolder(Path(scratch, "run"))
        if not run_trial(replace(trial, config=config, folder=folder.path)):
            raise SystemExit(1)  # the node is shutting down; Ray runs the trial again elsewhere
        files = [file for file in folder.path.iterdir() if file.is_file() and file != folder.config]
        return {file.name: file.read_bytes() for file in files}
