"""Windows, macOS, old GPUs and other installs, as far as a Linux CPU can show them."""

import contextlib
import logging
import os
import subprocess
import sys
import tomllib
import warnings
from importlib import metadata

import pygame
import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rlgames.core.errors import UserError
from rlgames.drawing import canvas
from rlgames.nn import hardware
from support import RLGAMES, ROOT


def test_piped_output_is_utf_8_whatever_the_code_page():
    script = """
import sys, rlgames_cli.main as cli
cli.app = lambda: [print("≥ 学生 \\udcff", file=stream) for stream in (sys.stdout, sys.stderr)]
cli.main()"""
    windows = {"env": {**os.environ, "PYTHONIOENCODING": "cp1252"}, "capture_output": True}
    done = subprocess.run([sys.executable, "-c", script], **windows)
    assert done.stdout.decode().strip() == done.stderr.decode().strip() == "≥ 学生 \\udcff"
    done = subprocess.run([*RLGAMES, "list", "学生"], **windows)
    assert done.returncode == 2
    assert "学生" in done.stderr.decode()


def test_windows_and_videos_load_no_opencv():
    views = [f"rlgames.games.{file.parent.name}.view" for file in ROOT.glob("*/games/*/view.py")]
    modules = ", ".join([*views, "rlgames.media.window", "rlgames.media.video"])
    script = f"import sys, {modules}; print('pygame' in sys.modules, 'cv2' in sys.modules)"
    assert len(views) >= 4
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True", b"False"]


@pytest.mark.parametrize("size", [(1, 1), (7, 5), (64, 3)])
def test_pixels_are_rgb_rows(size):
    frame = canvas.new_frame(size)
    for x in range(size[0]):
        for y in range(size[1]):
            frame.set_at((x, y), (x, 100 + y, 200))
    assert canvas.pixels(frame).shape == (size[1], size[0], 3)
    assert canvas.pixels(frame).tobytes() == pygame.image.tobytes(frame, "RGB")


def heavy_work():
    return torch.ones(400, 400) @ torch.ones(400, 400)


@pytest.fixture
def old_gpu(monkeypatch):
    """The times that it was tried."""
    tries = []

    def fail():
        tries.append(1)
        warnings.warn("sm_60 is not compatible with the current PyTorch installation", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "_try_gpu", fail)
    return tries


def test_auto_passes_over_a_gpu_that_torch_cannot_use(old_gpu, caplog, recwarn):
    assert hardware.choose_device("auto", lambda: None).type == "cpu"
    assert not old_gpu  # light work opens no CUDA context
    with caplog.at_level(logging.INFO, "rlgames"):
        assert hardware.choose_device("auto", heavy_work).type == "cpu"
    assert "no kernel image" in caplog.text
    assert not [each for each in recwarn if "sm_60" in str(each.message)]


def test_cuda_names_the_fault_of_such_a_gpu(old_gpu):
    with pytest.raises(UserError, match=r"no kernel image is available\); try --device cpu$"):
        hardware.choose_device("cuda", heavy_work)


def test_the_trial_of_a_gpu_is_sound_arithmetic(monkeypatch):
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert hardware.choose_device("cuda", heavy_work).type == "cuda"


@pytest.mark.parametrize("supported", [False, True])
def test_bfloat16_is_found_by_an_older_torch(supported, monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: supported)
    assert hardware.has_bfloat16.__wrapped__(torch.device("cpu")) == supported


def test_every_dependency_has_a_tested_release_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pairs = [line.split("<=") for line in lines if not line.startswith(("#", "-"))]
    tested = {canonicalize_name(name): release for name, release in pairs}
    extras = [each for name, each in project["optional-dependencies"].items() if name != "unity"]
    for needed in (
        Requirement(line) for each in (project["dependencies"], *extras) for line in each
    ):
        assert tested[canonicalize_name(needed.name)] in needed.specifier, needed


def test_nothing_that_we_ask_for_brings_pygame_beside_pygame_ce():
    """Both packages write to the folder pygame/. This follows the installed packages' metadata."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    pending, seen = [Requirement(line) for group in groups for line in group], set()
    while pending:
        needed = pending.pop()
        for extra in ("", *needed.extras):
            if (key := (canonicalize_name(needed.name), extra)) not in seen:
                seen.add(key)
                with contextlib.suppress(metadata.PackageNotFoundError):
                    for each in map(Requirement, metadata.requires(needed.name) or ()):
                        if not each.marker or each.marker.evaluate({"extra": extra}):
                            pending.append(each)
    assert {name for name, _ in seen if name.startswith("pygame")} == {"pygame-ce"}
