import functools
import itertools
import math
from fractions import Fraction
from types import SimpleNamespace

import ms_toollib
import numpy as np
import pygame
import pytest
from scipy import ndimage

from rlgames.core.player import ExploringPlayer
from rlgames.games.minesweeper import endgame, lookahead
from rlgames.games.minesweeper.controls import MinesweeperControls
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.position import deduce
from rlgames.games.minesweeper.probabilities import count_layouts
from rlgames.games.minesweeper.rules import HIDDEN, MINE
from rlgames.games.minesweeper.solver import Solver
from support import rollout_of, simulator_of, totals_of

AROUND = np.ones((3, 3), int)


def clues_of(mines):
    """For a stack of layouts."""
    return np.where(mines, MINE, ndimage.convolve(mines * 1, AROUND[None], mode="constant"))


@functools.cache
def all_layouts(board):
    width, height, mines = Options(board=board).size
    cells = range(width * height)
    layouts = np.array([np.isin(cells, each) for each in itertools.combinations(cells, mines)])
    return clues_of(layouts.reshape(-1, height, width)).reshape(len(layouts), -1)


def fitting(board, shown):
    layouts = all_layouts(board)
    return layouts[((layouts == shown) | (shown == HIDDEN)).all(axis=1)]


def outcomes(layouts, shown, cell):
    """The layouts and the board after each clue that a click can show, without flood fill."""
    for clue in set(layouts[:, cell]) - {MINE}:
        yield (
            layouts[layouts[:, cell] == clue],
            np.where(np.arange(len(shown)) == cell, clue, shown),
        )


def layouts_won(solver, layouts, shown):
    if (shown == HIDDEN).sum() == solver.mines:
        return len(layouts)
    cell = solver.choose(shown)
    assert shown[cell] == HIDDEN
    return sum(layouts_won(solver, *each) for each in outcomes(layouts, shown, cell))


def naive_wins(board):
    """The layouts won after a click, by trying every order of clicks."""

    def after(shown, cell):
        return sum(best(tuple(each)) for _, each in outcomes(fitting(board, shown), shown, cell))

    @functools.cache
    def best(shown):
        shown = np.array(shown)
        return max(1, *(after(shown, cell) for cell in np.flatnonzero(shown == HIDDEN)))

    return after


def positions(board, steps):
    options = Options(board=board)
    rollout = rollout_of(simulator_of("minesweeper", board=board), 4)
    player = ExploringPlayer(Solver(options), 0.03)
    for _ in range(steps):
        turn = rollout.turn()
        yield from (each.copy() for each in turn.observations if (each != HIDDEN).any())
        rollout.step(player.act(turn))


def counted(board, shown):
    solver = Solver(Options(board=board))
    position = deduce(shown.astype(np.int8).ravel(), solver.neighbours, solver.mines)
    return position, count_layouts(position)


@pytest.mark.parametrize("board", ["4x4/4", "7x3/6", "beginner", "intermediate", "expert"])
def test_probabilities_equal_ms_toollibs(board):
    solver = Solver(Options(board=board))
    for shown in positions(board, 80):
        hidden = shown == HIDDEN
        theirs, (_, used, _) = ms_toollib.cal_probability_onboard(
            np.where(hidden, 10, shown).tolist(), solver.mines
        )
        assert used == solver.mines
        ours = 1 - solver.safety(shown).reshape(shown.shape)
        assert ours[hidden] == pytest.approx(np.array(theirs)[hidden], abs=1e-9)
        if ours[hidden].min() == 0:
            assert ours.flat[solver.choose(shown)] == 0


def test_probabilities_equal_counting_all_layouts():
    for shown in map(np.ravel, positions("4x4/4", 30)):
        mines = fitting("4x4/4", shown) == MINE
        assert 1 - Solver(Options()).safety(shown) == pytest.approx(mines.mean(axis=0))
        assert math.exp(counted("4x4/4", shown)[1].log_layouts) == pytest.approx(len(mines))


@pytest.mark.parametrize(
    ("board", "optimum"),
    [
        ("4x4/1", "1"),
        ("4x4/2", "102/105"),
        ("4x4/3", "400/455"),
        ("4x4/4", "961/1365"),
        ("4x4/5", "1461/3003"),
        ("5x5/1", "1"),
        ("5x5/2", "266/276"),
        ("5x5/3", "1798/2024"),
    ],
)
def test_tiny_boards_are_played_optimally(board, optimum):
    solver, layouts = Solver(Options(board=board)), all_layouts(board)
    blank = np.full(layouts.shape[1], HIDDEN)
    dealt = layouts[layouts[:, solver.choose(blank)] != MINE]
    assert Fraction(layouts_won(solver, dealt, blank), len(dealt)) == Fraction(optimum)


def test_the_merit_of_an_opening_is_its_chance_of_winning():
    scores = Solver(Options()).scores(np.full(16, HIDDEN))
    assert scores[[0, 1, 5]] * 1365 == pytest.approx([949, 961, 914])


@pytest.mark.parametrize("rule", ["safe", "any", "zero"])
@pytest.mark.parametrize("board", ["4x2/2", "5x2/3"])
def test_openings_equal_a_naive_search(board, rule):
    layouts, after = all_layouts(board), naive_wins(board)
    blank = np.full(layouts.shape[1], HIDDEN)
    solver = Solver(Options(board=board, first_click=rule))
    for cell, merit in enumerate(solver.scores(blank, within=1)):
        if rule == "zero":
            shown = np.where(np.arange(len(blank)) == cell, 0, blank)
            wins = max(after(shown, other) for other in np.flatnonzero(shown == HIDDEN))
        else:
            wins = after(blank, cell)
        highest = {"any": MINE, "safe": MINE - 1, "zero": 0}[rule]
        assert merit == pytest.approx(wins / (layouts[:, cell] <= highest).sum())


def test_a_forced_coin_toss_is_a_best_move():
    random, tosses = np.random.default_rng(0), 0
    for clues in random.choice(all_layouts("6x3/5"), 400):
        shown = np.where((clues != MINE) & (random.random(18) < 0.5), clues, HIDDEN)
        position, odds = counted("6x3/5", shown)
        if (forced := lookahead.coin_tosses(position, odds)[1] & (odds.chances > 0)).any():
            chances = endgame.win_chances(position, odds, shown == HIDDEN, 1)
            assert (chances[forced == 1] == np.nanmax(chances)).all()
            tosses += 1
    assert tosses > 10


def test_looking_ahead_alone_beats_the_safest_cell(monkeypatch):
    monkeypatch.setattr(endgame, "MOST_CELLS", 0)
    layouts = all_layouts("4x4/4")
    wins = layouts_won(Solver(Options()), layouts, np.full(16, HIDDEN))
    assert 0.67 < wins / 1365 < 0.704  # the safest cell wins 65.57%


@pytest.mark.parametrize("board", ["7x3/6", "expert"])
def test_the_move_has_the_best_score_and_depends_on_the_board_alone(board):
    solver = Solver(Options(board=board))
    for shown in positions(board, 40):
        scores, cell = solver.scores(shown), solver.choose(shown)
        assert scores[cell] == np.nanmax(scores)
        assert np.isnan(scores[shown.ravel() != HIDDEN]).all()
        assert Solver(Options(board=board)).choose(shown.astype(float)) == cell


def test_a_web_of_clues_too_wide_to_count_gets_sound_estimates():
    mines = np.random.default_rng(0).random((50, 50)) < 0.35
    mines[::2, ::2] = False
    shown = np.full((50, 50), HIDDEN)
    shown[::2, ::2] = clues_of(mines[None])[0, ::2, ::2]
    board = f"50x50/{mines.sum()}"
    odds = counted(board, shown)[1]
    assert not odds.exact
    assert odds.chances.sum() == pytest.approx(mines.sum())
    assert (odds.chances[mines.ravel()] > 0).all()
    assert shown.flat[Solver(Options(board=board)).choose(shown)] == HIDDEN


@pytest.mark.parametrize("flood_fill", [True, False])
@pytest.mark.parametrize(
    ("board", "rule"),
    [
        ("2x2/3", "any"),
        ("4x4/7", "zero"),
        ("2x50/30", "zero"),
        ("8x8/62", "safe"),
        ("50x50/2490", "zero"),
        ("50x50/2499", "safe"),
        ("50x50/900", "zero"),
        ("50x50/1", "any"),
    ],
)
def test_it_clicks_only_hidden_cells_on_odd_boards(board, rule, flood_fill):
    options = {"board": board, "first_click": rule, "flood_fill": flood_fill, "masking": False}
    totals = totals_of("minesweeper", "solver", 3, **options)
    assert totals["terminated"].all()
    assert not totals["reopen"].any()


def test_the_solver_wins_most_beginner_games():
    assert totals_of("minesweeper", "solver", 2000, board="beginner")["win"].mean() > 0.9


def test_the_hint_is_the_solvers_move():
    controls, simulator = MinesweeperControls(Options()), simulator_of("minesweeper")
    state = simulator.start(np.zeros(1, np.uint64))[0]
    controls.handle(
        pygame.event.Event(pygame.KEYDOWN, key=pygame.K_h), SimpleNamespace(state=state, over=False)
    )
    assert controls.hint[0] == 1  # an edge
