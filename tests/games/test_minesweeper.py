from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from reward_schemes.minesweeper import CATALOG
from rlgames.games import find_game
from rlgames.games.minesweeper.rules import HIDDEN, MINE
from rlgames.interop.checking import sample_positions
from rlgames.runs.lineup import line_up
from rlgames.runs.policy_file import SavedPolicy
from support import seeds, simulator_of, totals_of

AROUND = np.ones((3, 3), int)


def laid(simulator, mines):
    state = simulator.start(seeds(1))
    mines = np.array(mines)
    state["clues"] = np.where(mines, MINE, ndimage.convolve(mines, AROUND, mode="constant")).ravel()
    state["game"]["clicks"] = 1
    return state


@pytest.mark.parametrize(("board", "exact"), [("4x4/4", 0.01977), ("4x4/3", 0.05657)])
def test_random_wins_at_the_exact_rate(board, exact):
    wins = totals_of("minesweeper", "random", 200_000, board=board)["win"]
    assert stats.binomtest(int(wins.sum()), len(wins), exact).pvalue > 0.001


@given(st.integers(4, 12), st.integers(4, 12), st.integers(1, 7), st.integers(0, 10**6))
def test_clues_and_flood_fill_equal_image_operations(width, height, count, seed):
    simulator = simulator_of("minesweeper", board=f"{width}x{height}/{count}", first_click="zero")
    state, cell = simulator.start(seeds(1, seed)), seed % (width * height)
    simulator.step(state, [cell])
    clues, shown = (state[name].reshape(height, width) for name in ("clues", "shown"))
    mines = (clues == MINE).astype(int)
    assert mines.sum() == count
    assert np.array_equal(
        clues[mines == 0], ndimage.convolve(mines, AROUND, mode="constant")[mines == 0]
    )
    areas, _ = ndimage.label(clues == 0, AROUND)
    assert areas.flat[cell]
    assert np.array_equal(
        shown != HIDDEN, ndimage.binary_dilation(areas == areas.flat[cell], AROUND)
    )


@pytest.mark.parametrize(("rule", "chance"), [("safe", 0), ("any", 0.25)])
def test_layouts_are_uniform_apart_from_the_first_click(rule, chance):
    simulator = simulator_of("minesweeper", first_click=rule)
    state = simulator.start(seeds(40_000))
    simulator.step(state, np.zeros(len(state)))
    expected = [chance] + [(4 - chance) / 15] * 15
    assert (state["clues"] == MINE).mean(axis=0) == pytest.approx(expected, abs=0.01)


def test_the_reports_table_of_rewards():
    simulator = simulator_of("minesweeper", board="3x2/1", masking=False, flood_fill=False)
    state = laid(simulator, [[0, 0, 0], [0, 0, 1]])
    schemes = [CATALOG.named(f"structure-{number}") for number in (1, 2, 3, 4)]

    def pay(state, cell):
        events = simulator.step(state, [cell])
        return pytest.approx([scheme(events)[0] for scheme in schemes])

    assert pay(state, 0) == [0.3, 0.3, -0.3, 1 / 6]  # a guess, which floods nothing here
    assert pay(state, 0) == [0.3, -0.3, -0.3, -0.3]
    assert pay(state.copy(), 5) == [-1] * 4
    assert [pay(state, cell) for cell in (1, 2, 3)] == [[0.3, 0.3, 0.3, 1 / 6]] * 3
    assert pay(state, 4) == [1] * 4


def test_moving_hidden_mines_changes_no_observation():
    simulator = simulator_of("minesweeper", board="4x2/2")
    states = [laid(simulator, [[0, 1, 0, top], [0, 0, 0, 1 - top]]) for top in (0, 1)]
    for state in states:
        simulator.step(state, [0])
    assert all(map(np.array_equal, *(simulator.observe(state) for state in states)))
    assert not np.array_equal(*(simulator.labels(state) for state in states))


def test_a_same_cell_clicker_stops_at_the_cap():
    totals = totals_of("minesweeper", "repeater", 20, board="4x4/8", masking=False)
    assert totals["truncated"].all()
    assert (totals["steps"] == 64).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--board 4x4/16", "too many mines"),
        ("--board 4x4/8 --first-click zero", "holds 7 at most"),
        ("--board 4x4", "WIDTHxHEIGHT/MINES"),
        ("--board 1000x1000/5", "from 2 to 50"),
        ("--board 4x4/0", "at least one mine"),
    ],
)
def test_bad_boards(refused, options, cause):
    assert cause in refused("train minesweeper", options)


def test_a_convolutional_agent_plays_and_trains_on_another_board(cli, trained):
    source = trained("minesweeper")
    assert "6x5/3" in cli("evaluate minesweeper", source, "--board 6x5/3 --episodes 5").out
    sizes = "--steps 128 --set validation_episodes=2 --set warmup=1000"
    assert cli("train minesweeper --board 3x2/1 --out next --from", source, sizes).status == 0
    before, after = (SavedPolicy.read(folder).weights for folder in (source, Path("next")))
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_a_q_table_refuses_another_board(refused, trained):
    assert "only its own board, 4x4/4" in refused(
        "evaluate minesweeper --board 4x4/3", trained("q-table")
    )


def test_the_network_stops_early_only_on_boards_with_a_sure_cell():
    lineup = line_up(find_game("minesweeper"), ["pretrained"], {"board": "intermediate"})
    network = lineup.players[0].player.preference_network().body
    frames = torch.as_tensor(sample_positions(lineup).frames[::16])
    with torch.inference_mode():
        whole, early = network.estimates(frames), network.estimates_until_sure(frames, 11)
    after_one_round, last = whole.safety_logits[1], whole.safety_logits[-1]
    sure = after_one_round.amax(dim=1) > 11
    assert sure.any() and not sure.all()
    expected = after_one_round.where(sure[:, None], last)
    assert torch.allclose(early.safety_logits[-1], expected, atol=1e-3)
    assert torch.allclose(early.per_action[~sure], whole.per_action[~sure], atol=1e-4)
