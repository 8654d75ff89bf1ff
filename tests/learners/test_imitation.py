"""The solver's examples, and the player that learns from them."""

import ms_toollib
import numpy as np
import pytest
import torch

import rlgames
from rlgames.core.episodes import play_episodes
from rlgames.games.minesweeper import GAME
from rlgames.games.minesweeper.solver import Solver
from rlgames.runs.lineup import line_up
from rlgames.runs.resume import new_config
from support import UNPAID, rollout_of, simulator_of

KEY = np.uint64(3)


def pretrained(**options):
    return line_up(GAME, ["pretrained"], options).players[0].player


def test_examples_of_mixed_boards_have_another_librarys_odds_however_they_are_turned():
    simulator, shapes = simulator_of("minesweeper", mixed_boards=True), set()
    for number in range(0, 120, 12):
        batch = simulator.examples(KEY, number, 200)
        shapes.add(batch.frames.shape[2:])
        for (board,), mines, hidden, chances, _ in zip(*batch, strict=True):
            odds = ms_toollib.cal_probability_onboard(
                np.where(board < 0, 10, board).tolist(), int(mines)
            )
            assert np.array_equal(hidden, board.ravel() < 0)
            assert 1 - chances[hidden] == pytest.approx(np.ravel(odds[0])[hidden], abs=1e-6)
    assert len(shapes) > 3


def test_the_best_score_is_a_safe_cell_or_as_good_a_guess_as_the_solvers():
    simulator, solver = (
        simulator_of("minesweeper", board="7x7/9"),
        Solver(GAME.options(board="7x7/9")),
    )
    batch, guesses = simulator.examples(KEY, 0, 2000), 0
    for (board,), _, hidden, chances, scores in zip(*batch, strict=True):
        best = np.nanargmax(np.where(hidden, scores, 0))
        if chances[hidden].max() == 1:
            assert chances[best] == 1
        elif not hidden.all():
            guesses += 1
            assert scores[best] == 1
            assert not scores[solver.choose(board)] < 0.999
    assert guesses > 5


def test_a_batch_follows_from_its_key_and_number_alone():
    first, second = (simulator_of("minesweeper", board="beginner") for _ in range(2))
    second.examples(KEY, 3, 200)
    frames = [
        each.examples(KEY, n, 200).frames for each, n in ((first, 40), (second, 40), (first, 41))
    ]
    assert np.array_equal(frames[0], frames[1])
    assert not np.array_equal(frames[0], frames[2])


def test_a_pass_serves_many_clicks_and_an_episode_is_the_same_in_any_batch():
    player, simulator = (
        pretrained(board="intermediate"),
        simulator_of("minesweeper", board="intermediate"),
    )
    passes = []
    player.student.body.stem.register_forward_hook(lambda _, x, y: passes.append(len(y)))
    together = play_episodes(simulator, player, UNPAID, 4)
    assert 3 * sum(passes) < together["steps"].sum()
    assert together.tolist() == play_episodes(simulator, player, UNPAID, 4, batch=1).tolist()


def test_it_reads_nothing_but_the_board():
    player, rollout = (
        pretrained(board="beginner"),
        rollout_of(simulator_of("minesweeper", board="beginner"), 8),
    )
    for _ in range(10):
        turn = rollout.turn()
        blind = player.act(turn._replace(state=None, keys=None, plans=turn.plans.copy()))
        assert np.array_equal(blind, player.act(turn))
        rollout.step(blind)


def test_without_masks_it_clicks_no_open_cell():
    options = {"board": "beginner", "masking": False}
    totals = play_episodes(
        simulator_of("minesweeper", **options), pretrained(**options), UNPAID, 12
    )
    assert (totals["reopen"].sum(), totals["win"].mean() > 0.6) == (0, True)


def test_on_a_board_that_it_never_saw_its_odds_are_near_the_exact_ones():
    batch = simulator_of("minesweeper", board="12x12/22").examples(KEY, 0, 4000)
    with torch.no_grad():
        logits = pretrained(board="12x12/22").student.predict(torch.from_numpy(batch.frames))[0]
    assert abs(logits.sigmoid().numpy() - batch.chances)[batch.masks].mean() < 0.01


@pytest.mark.parametrize(
    ("layer", "agent"),
    [
        ({}, "imitation"),
        ({"reward": "structure-2"}, "dqn"),
        ({"dense_labels": False}, "dqn"),
        ({"agent": "dqn"}, "dqn"),
    ],
)
@pytest.mark.parametrize("start", [{}, {"start_from": "pretrained"}])
def test_a_reward_of_the_users_own_is_never_ignored_unasked(layer, agent, start):
    assert new_config(GAME, {"board": "expert"}, start, layer).agent == agent


def test_it_needs_the_network_that_works_in_rounds(refused):
    assert "network=recurrent" in refused("train minesweeper --board expert --set network=dense")


def test_onnx_chooses_as_it_does(trained):
    pytest.importorskip("onnxscript")
    assert rlgames.export("minesweeper", trained("imitation"), "m.onnx").exists()
