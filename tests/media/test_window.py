import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pygame
import pytest
from pygame.event import Event

from rlgames.games import find_game
from rlgames.games.pvz import pieces, view
from rlgames.media.window import Window
from support import RLGAMES, TOY, totals_of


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
        outcome = cli("play", command, "--seed 0")
        assert outcome.status == 0
        window = windows.pop()
        window.shown, window.printed = scenes, outcome.out
        return window, [scene.state for scene in scenes]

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
    assert [state["frame"] for state in states] == [1, 1, 1, 2, 4, 6, 8]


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


def tap(code):
    return [key(code), key(code, pygame.KEYUP)]


def test_stepping_back_and_forward_meets_the_same_positions(play):
    back, forward = tap(pygame.K_LEFT), tap(pygame.K_RIGHT)
    ends = [key(pygame.K_END)], forward, [key(pygame.K_r)], [key(pygame.K_HOME)], back
    window, states = play(
        "banana scripted --episode 2 --episodes 3", *[forward] * 3, back, back, forward, *ends
    )
    assert [scene.step for scene in window.shown] == [1, 2, 3, 2, 1, 2, 300, 300, 300, 0, 0, 0]
    assert [state["tick"] for state in states[:6]] == [5, 10, 15, 10, 5, 10]
    assert states[1] == states[3] == states[5]
    totals = totals_of("banana", "scripted", 3)[2]
    assert window.shown[6].ledger.total == {"yellow": totals["yellow"], "blue": -totals["blue"]}
    assert f"Episode 2 of seed 0: score {totals['return']:g}" in window.printed


def test_a_held_key_keeps_stepping(play):
    window, _ = play(f"{TOY} random --rounds 50", [key(pygame.K_PERIOD)], *[[]] * 20)
    steps = [scene.step for scene in window.shown]
    assert steps[0] == steps[10] == 1 < steps[-1]


def test_a_person_can_look_back_but_not_undo(play):
    move, back = [key(pygame.K_a)], tap(pygame.K_COMMA)
    window, _ = play(TOY, move, move, move, back, back, move, [key(pygame.K_p)], [])
    assert [scene.step for scene in window.shown] == [1, 2, 3, 2, 1, 1, 3, 3, 3]


def test_quitting_sets_you_beside_the_agents_in_the_episodes_that_you_finished(play, cli):
    move = [key(pygame.K_a)]
    window, _ = play(f"{TOY} --rounds 20", *[move] * 20, *[[]] * 50, move)
    Path("one.py").write_text("def always(observation): return 1")
    table = cli("evaluate", TOY, "one.py:always --rounds 20 --episodes 1").out

    def score(printed, name):
        return next(line.split()[-1] for line in printed.splitlines() if line.split()[:1] == [name])

    assert "same episode" in window.printed
    assert score(window.printed, "you") == score(table, "always")
    assert score(window.printed, "random") == score(table, "random")


def test_a_users_function_plays_in_the_window(play):
    Path("mine.py").write_text("def last(board, mask): return mask.nonzero()[0][-1]")
    window, states = play("minesweeper mine.py:last", tap(pygame.K_RIGHT))
    assert (window.shown[0].player, states[0]["shown"][15] >= 0) == ("last", True)


def test_an_external_game_can_be_stepped_back(play):
    forward = tap(pygame.K_RIGHT)
    _, states = play("gym random --env CartPole-v1", *[forward] * 6, tap(pygame.K_LEFT))
    assert [state["steps"] for state in states[4:7]] == [5, 6, 5]
    assert (states[4]["picture"] == states[6]["picture"]).all()
    assert (states[4]["picture"] != states[5]["picture"]).any()


def test_a_flag_hides_the_odds_under_it_and_the_timer_waits_for_a_click(play):
    game = find_game("minesweeper")
    board = game.view(game.options())
    window, _ = play(
        "minesweeper",
        [click(board.square(5), 3)],
        [key(pygame.K_h)],
        [click(board.square(0))],
        *[[]] * 19,
    )

    def tile(scene, cell):
        board.draw(surface := pygame.Surface(board.size), scene)
        return pygame.image.tobytes(surface.subsurface(board.square(cell)), "RGB")

    flagged, hinted = window.shown[:2]
    assert tile(flagged, 5) == tile(hinted, 5) != tile(flagged, 6) != tile(hinted, 6)
    assert [window.shown[frame].seconds for frame in (1, 21)] == [0, 1]


def test_a_persons_episode_has_no_worst(refused):
    assert "name the player" in refused("play banana --episode worst")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_play_says_so():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(
        [*RLGAMES, "play", "banana"], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2
    assert "needs a display" in done.stderr
