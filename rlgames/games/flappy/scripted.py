"""A planner that cannot crash.

It keeps to the states from which the bird can survive for ever, whichever gaps come. These are
found by removing doomed states until none is left. It reads the next pipe and no other.
"""

import functools

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.player import Player, Turn
from rlgames.games.flappy import rules
from rlgames.games.flappy.rules import (
    BIRD_HEIGHT,
    FLAP,
    FLAP_SPEED,
    GAP,
    GAP_CHOICES,
    GAP_STEP,
    HIGHEST_GAP,
    IDLE,
    fits_gap,
    is_grounded,
    next_speed,
)

# A pipe's countdown is the number of frames until the last in which the bird is inside it.
LAST_INSIDE_X = rules.BIRD_X - rules.PIPE_WIDTH + 1
FRAMES_INSIDE = 21  # The bird is inside a pipe for this many frames.
SPACINGS = (36, 41)  # A pipe comes one of these numbers of frames after the last.
LONGEST_COUNTDOWN = (rules.WIDTH - LAST_INSIDE_X) // rules.PIPE_SPEED
HEIGHTS, SPEEDS = int(rules.GROUND) - BIRD_HEIGHT, rules.TOP_FALL - FLAP_SPEED + 1
# When both actions are safe, the bird flaps once it is this far below the top of the next gap.
CRUISE_DEPTH = GAP - BIRD_HEIGHT - 22


class Planner(Player):
    """Flies at a steady depth in each gap, unless only the other action is safe."""

    def __init__(self, frames_per_decision: int) -> None:
        self.frames, self.viable = frames_per_decision, _viable_states(frames_per_decision)

    def act(self, turn: Turn) -> np.ndarray:
        gaps, countdowns = _next_pipes(turn.state)
        too_low = turn.state["y"] > HIGHEST_GAP + GAP_STEP * gaps + CRUISE_DEPTH
        preferred = np.where(too_low, FLAP, IDLE)
        safe = self.safe_actions(turn.state)[np.arange(len(preferred)), preferred]
        on_screen = countdowns < LONGEST_COUNTDOWN
        return np.where(on_screen, np.where(safe, preferred, FLAP - preferred), IDLE)

    def safe_actions(self, state: np.ndarray) -> np.ndarray:
        """Whether the bird can survive for ever after each action, as (games, 2)."""
        heights, speeds = state["y"].astype(np.int64), state["speed"].copy()
        return _safe_actions(self.viable, self.frames, *_next_pipes(state), heights, speeds)


def _next_pipes(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of each game's next gap, and that pipe's countdown."""
    countdowns = (state["pipe_x"] - LAST_INSIDE_X) // rules.PIPE_SPEED
    nearest = np.arange(len(state)), np.where(countdowns < 0, np.inf, countdowns).argmin(axis=1)
    gaps = (state["gap_y"][nearest] - HIGHEST_GAP) // GAP_STEP
    gaps = gaps.clip(0, GAP_CHOICES - 1)  # The third-party game reports none beyond the screen.
    return gaps, countdowns[nearest].astype(np.int64)


@functools.cache
def _viable_states(frames: int) -> np.ndarray:
    """Whether the bird can survive for ever, by countdown, gap, height and speed."""
    viable = np.ones((LONGEST_COUNTDOWN + 1, GAP_CHOICES, HEIGHTS, SPEEDS), bool)
    while _remove_doomed(viable, frames):
        pass
    return viable


@kernel
def _remove_doomed(viable: np.ndarray, frames: int) -> bool:
    """Mark each state with no safe action as not viable. Return whether there was any."""
    changed = False
    for countdown, gap, y, index in np.ndindex(viable.shape):
        speed = index + FLAP_SPEED
        if viable[countdown, gap, y, index] and not (
            _is_safe(viable, frames, gap, countdown, y, speed, IDLE)
            or _is_safe(viable, frames, gap, countdown, y, speed, FLAP)
        ):
            viable[countdown, gap, y, index], changed = False, True
    return changed


@kernel
def _is_safe(
    viable: np.ndarray, frames: int, gap: int, countdown: int, y: int, speed: int, action: int
) -> bool:
    """Whether the action survives its step and leads to a viable state, whatever comes next."""
    for frame in range(frames):
        speed = next_speed(y, speed, frame == 0 and action == FLAP)
        y, countdown = y + speed, countdown - 1
        hits_pipe = 0 <= countdown < FRAMES_INSIDE and not fits_gap(y, HIGHEST_GAP + GAP_STEP * gap)
        if y < 0 or is_grounded(y) or hits_pipe:
            return False
    if countdown >= 0:
        return viable[countdown, gap, y, speed - FLAP_SPEED]
    for spacing in SPACINGS:
        for next_gap in range(GAP_CHOICES):
            if not viable[countdown + spacing, next_gap, y, speed - FLAP_SPEED]:
                return False
    return True


@kernel
def _safe_actions(
    viable: np.ndarray,
    frames: int,
    gaps: np.ndarray,
    countdowns: np.ndarray,
    heights: np.ndarray,
    speeds: np.ndarray,
) -> np.ndarray:
    safe = np.empty((len(gaps), 2), np.bool_)
    for row, action in np.ndindex(safe.shape):
        safe[row, action] = _is_safe(
            viable, frames, gaps[row], countdowns[row], heights[row], speeds[row], action
        )
    return safe
