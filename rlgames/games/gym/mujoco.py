"""What an environment needs if it runs on the MuJoCo physics engine."""

import importlib
import os
import sys
from ctypes.util import find_library
from functools import cache
from typing import Any

from rlgames.core.errors import UserError

# These are MuJoCo's ways to draw with no display, each with its library. OSMesa needs no GPU.
OFFSCREEN = {"osmesa": "OSMesa", "egl": "EGL"}


def simulation_of(env: Any) -> Any:
    """The `MjData` of an environment that keeps one where Gymnasium's do, or else None."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env, "__dict__", {}).get("data")
    return data if mujoco and isinstance(data, mujoco.MjData) else None


def motor_names(env: Any) -> list[str]:
    """The name of each motor or, if it has none, of the joint that it drives."""
    if simulation_of(env) is None:
        return []
    motors = map(env.model.actuator, range(env.model.nu))
    return [motor.name or env.model.joint(motor.trnid[0]).name for motor in motors]


def require_stable(name: str, simulation: Any) -> None:
    """When its numbers blow up, MuJoCo puts the robot back at its start and goes on."""
    if simulation.warning.number[_instabilities()].any():
        raise UserError(
            f"{name}'s simulation blew up, so MuJoCo reset it in the middle of an episode; "
            "its model may need a shorter timestep or weaker motors"
        )


@cache
def _instabilities() -> slice:
    """MuJoCo's warnings of a bad position, velocity and acceleration, which follow each other."""
    warnings = sys.modules["mujoco"].mjtWarning
    return slice(int(warnings.mjWARN_BADQPOS), int(warnings.mjWARN_BADQACC) + 1)


def choose_renderer() -> None:
    """Left to itself, MuJoCo tries to open a window even on a Linux machine with no display."""
    if sys.platform != "linux" or os.environ.keys() & {"MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"}:
        return
    for renderer, library in OFFSCREEN.items():
        if find_library(library):
            os.environ["MUJOCO_GL"] = renderer
            # If a viewer imports this first, that viewer prints a traceback when Python ends.
            importlib.import_module(f"mujoco.{renderer}")
            return
    raise UserError("with no display, MuJoCo draws with OSMesa; run: sudo apt install libosmesa6")
