"""How trials reach processes and clusters. No test here starts Ray, or connects to anything."""

import os
import sys
import time
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from rlgames.core.errors import UserError
from rlgames.core.outside import pack
from rlgames.experiments import local_executor, ray_executor
from rlgames.experiments.local_executor import run_locally
from rlgames.experiments.ray_executor import require_cluster_address, run_on_ray
from rlgames.experiments.trials import Trial
from support import tiny

ADDRESS = "ray://cluster.invalid:10001"


def trials(device="auto"):
    return [Trial("a", tiny("banana", device=device, seed=n), Path(str(n))) for n in range(3)]


@pytest.fixture
def pools(monkeypatch):
    """The environment of each worker that was started. Its trials end at once."""
    environments = []

    def pool(_, env, **__):
        environments.append(env)
        return Mock(submit=submit)

    def submit(*_):
        future = Future()
        future.set_result(True)
        return future

    monkeypatch.setattr(local_executor.loky, "ProcessPoolExecutor", pool)
    monkeypatch.setattr(local_executor, "default_workers", lambda: 16)
    return environments


@pytest.mark.parametrize(
    ("device", "workers", "visible"),
    [("auto", None, ["-1"] * 3), ("cuda", None, [None]), ("cuda", 2, [None] * 2)],
)
def test_only_workers_that_were_asked_for_see_a_gpu(device, workers, visible, pools):
    assert len(list(run_locally(trials(device), workers))) == 3
    assert [env.get("CUDA_VISIBLE_DEVICES") for env in pools] == visible


def test_waiting_leaves_room_for_ctrl_c(pools, monkeypatch):
    timeouts, wait = [], local_executor.wait

    def slow_wait(futures, timeout, return_when):
        timeouts.append(timeout)
        return wait(futures if len(timeouts) > 2 else [], timeout, return_when)

    monkeypatch.setattr(local_executor, "wait", slow_wait)
    assert [outcome for _, outcome in run_locally(trials())] == [None] * 3
    assert len(timeouts) > 2
    assert max(timeouts) <= 1


def test_a_trial_leaves_off_once_its_file_is_gone(monkeypatch):
    def run_trial(trial):
        time.sleep(0.3)
        return True

    monkeypatch.setattr(local_executor, "run_trial", run_trial)
    Path("go").touch()
    done = [local_executor._work(pack(None), name, os.getppid()) for name in ("go", "gone")]
    assert done == [True, False]


class RayError(Exception):
    pass


@pytest.fixture
def ray(monkeypatch):
    """A stand-in for the module, whose every task fails with no message."""
    fake = Mock(exceptions=SimpleNamespace(RayError=RayError))
    fake.is_initialized.return_value = False
    fake.init.side_effect = lambda *_, **__: fake.is_initialized.configure_mock(return_value=True)
    fake.remote.return_value.return_value.remote.side_effect = lambda *_: object()
    fake.wait.side_effect = lambda tasks: (tasks[:1], tasks[1:])
    fake.get.side_effect = RayError()
    monkeypatch.setitem(sys.modules, "ray", fake)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return fake


@pytest.mark.parametrize("address", ["local", "", " ", "LOCAL", "head-node", "ray://", True])
def test_only_a_clusters_address_reaches_ray(address, ray):
    with pytest.raises(UserError, match="ray://HOST:10001"):
        list(run_on_ray(trials(), address))
    assert not ray.mock_calls


def test_auto_is_judged_by_the_variable_that_ray_would_read(ray, monkeypatch):
    for value in ("", "auto", ADDRESS):
        monkeypatch.setenv("RAY_ADDRESS", value)
        require_cluster_address("auto")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    for address in (None, ADDRESS, "head-node:6379", "[::1]:6379"):
        require_cluster_address(address)
    with pytest.raises(UserError, match="RAY_ADDRESS cannot be 'local'"):
        list(run_on_ray(trials(), "auto"))
    assert not ray.mock_calls


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (ConnectionError(), "ConnectionError"),
        (RuntimeError("Version mismatch:\n    Ray: 2.40\n"), "Version mismatch: Ray: 2.40"),
        (OSError("No:\nTraceback (most recent call last):\n  File...\nKeyError: 1"), "KeyError: 1"),
    ],
)
def test_a_failure_to_connect_is_one_line(error, said, ray):
    ray.init.side_effect = error
    with pytest.raises(UserError) as refusal:
        list(run_on_ray(trials(), ADDRESS))
    assert str(refusal.value) == f"cannot use Ray at '{ADDRESS}': {said}"


def test_a_trials_error_needs_no_message(ray):
    assert [outcome for _, outcome in run_on_ray(trials(), ADDRESS)] == ["RayError"] * 3
    ray.shutdown.assert_called_once()


def test_nothing_is_asked_of_a_lost_cluster(ray):
    """Without a connection, any of Ray's functions would start a head node."""
    outcomes = run_on_ray(trials(), ADDRESS)
    next(outcomes)
    ray.reset_mock()
    ray.is_initialized.return_value = False
    with pytest.raises(UserError, match="lost Ray"):
        next(outcomes)
    assert {call[0] for call in ray.mock_calls} == {"is_initialized", "shutdown"}


def test_trials_on_cuda_each_reserve_a_gpu(ray):
    ray.cluster_resources.return_value = {"CPU": 8, "GPU": 1}
    for device, gpus in (("auto", 0), ("cuda", 1)):
        list(run_on_ray(trials(device), ADDRESS))
        assert ray.remote.call_args.kwargs["num_gpus"] == gpus
    ray.cluster_resources.return_value = {"CPU": 8}
    with pytest.raises(UserError, match="cluster has none"):
        list(run_on_ray(trials("cuda"), ADDRESS))


def test_a_node_with_another_release_is_named():
    with pytest.raises(UserError, match=rf"has rlgames {version('rlgames')}, and needs 0\.1"):
        ray_executor._work(tiny("banana"), None, "0.1")
