import os
import subprocess
import sys
from types import SimpleNamespace

import pygame
import pytest
from pygame.event import Event

from rlgames.games import find_game
from rlgames.games.pvz import pieces, view
from rlgames.media.window import Window
from support import RLGAMES


def key(code, kind=pygame.KEYDOWN):
    return Event(kind, key=code)


def click(area, button=1):
    return Event(pygame.MOUSEBUTTONDOWN, pos=area.center, button=button)


@pytest.fixture
def play(cli, monkeypatch):
    """Runs `play` with a list of events for each frame, and returns the window and its scenes."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.time, "Clock", lambda: SimpleNamespace(tick=lambda fps: None))
    draw = Window._draw

    def run(command, *frames):
        script, scenes, windows = iter([*frames, [key(pygame.K_ESCAPE)]]), [], set()
        monkeypatch.setattr(pygame.event, "get", lambda: next(script))
        monkeypatch.setattr(
            Window, "_draw", lambda w, s: (windows.add(w), scenes.append(s), draw(w, s))
        )
        assert cli("play", command, "--seed 0").status == 0
        return windows.pop(), [scene.state for scene in scenes]

    return run


def test_pause_and_speed_keys(play):
    _, states = play(
        "flappy scripted",
        [],
        [key(pygame.K_p)],
        [],
        [key(pygame.K_p)],
        [key(pygame.K_EQUALS)],
        [key(pygame.K_o)],
    )
    assert [state["frame"] for state in states] == [2, 2, 2, 3, 5, 7, 9]


def test_banana_moves_only_while_a_key_is_down(play):
    _, states = play(
        "banana",
        [],
        [key(pygame.K_RIGHT)],
        *[[]] * 4,
        [key(pygame.K_RIGHT, pygame.KEYUP)],
        *[[]] * 6,
    )
    assert (states[0]["tick"], states[-1]["tick"]) == (0, 10)
    assert (states[-1]["heading"] - states[0]["heading"]) % 360 == 60


def test_flappy_waits_for_the_first_flap(play):
    _, states = play("flappy", [], [], [key(pygame.K_SPACE)], [], [key(pygame.K_SPACE)])
    assert [state["y"] for state in states[:5]] == [244, 244, 235, 227, 218]


def test_minesweeper_flags_protect_and_hints_are_safe(play):
    game = find_game("minesweeper")
    square = game.view(game.options(board="beginner")).square
    window, states = play(
        "minesweeper --board beginner",
        [click(square(80), 3)],
        [click(square(80))],
        [],
        [click(square(0))],
        [],
        [key(pygame.K_h)],
    )
    assert (states[2]["game"]["clicks"], states[-1]["game"]["clicks"]) == (0, 1)
    assert states[-1]["shown"][0] >= 0
    cell, safety = window.controls.hint
    assert safety[cell] == pytest.approx(safety[states[-1]["shown"] < 0].max())


@pytest.mark.parametrize(
    ("card", "cell", "notice"),
    [
        (1, 3, "grows there already"),
        (1, 4, "ready in 2.0 s"),
        (6, 4, "costs 200 sun, and you have 100"),
    ],
)
def test_a_click_that_cannot_plant_shows_why(play, card, cell, notice):
    first = [key(pygame.K_1), click(view.square(3))]
    window, states = play("pvz", first, [click(view.card(card)), click(view.square(cell))])
    assert (states[-1]["plant_count"], states[-1]["plants"][3]["kind"]) == (1, pieces.SUNFLOWER)
    assert notice in window.controls.notice


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_play_says_so():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        [*RLGAMES, "play", "banana"], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2
    assert "needs a display" in done.stderr
