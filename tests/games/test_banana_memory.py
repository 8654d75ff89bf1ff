"""The remembered map, against the true arena that it never sees."""

import gymnasium
import numpy as np
import pytest

import rlgames
from rlgames.games.banana.memory import HEADINGS, NEAR, NEAREST_YELLOWS, VALUES, BananaMap
from rlgames.games.banana.observation import YELLOW
from rlgames.games.banana.rules import YELLOW_COUNT
from rlgames.games.banana.scripted import ScriptedPlayer
from rlgames.runs.derived import act_on_own_frames
from support import rollout_of, simulator_of

MAP, GAMES = BananaMap(), 16


def from_agent(x, z, agent, degrees):
    """Places as complex numbers: ahead is real, and right is imaginary."""
    return ((z - agent["z"]) + 1j * (x - agent["x"])) * np.exp(-1j * np.radians(degrees))


@pytest.fixture(scope="module")
def played():
    rollout = rollout_of(simulator_of("banana"), GAMES, 2, memory=MAP)
    start = rollout.rows.state.copy()
    for _ in range(200):
        rollout.step(act_on_own_frames(ScriptedPlayer(), rollout.turn(), MAP))
    return start, rollout.rows


def marks_of(known):
    marks = known["marks"][: known["count"]]
    return from_agent(marks["x"], marks["z"], known, 30 * known["heading"]), marks["kind"] == YELLOW


def test_it_knows_where_it_has_gone(played):
    start, rows = played
    true = from_agent(rows.state["x"], rows.state["z"], start, start["heading"])
    reckoned = rows.memories["z"] + 1j * rows.memories["x"]
    assert abs(true).mean() > 25
    assert np.median(abs(true - reckoned)) < 1.5
    assert not (
        (rows.state["heading"] - start["heading"] - 30 * rows.memories["heading"]) % 360
    ).any()


def test_its_marks_lie_on_bananas_of_their_colour_also_behind_it(played):
    errors, behind = [], 0
    for game, known in zip(played[1].state, played[1].memories, strict=True):
        bananas = from_agent(game["bananas"]["x"], game["bananas"]["z"], game, game["heading"])
        for place, yellow in zip(*marks_of(known), strict=True):
            errors.append(abs(np.split(bananas, [YELLOW_COUNT])[not yellow] - place).min())
            behind += place.real < 0
    assert np.mean(np.array(errors) < 3) > 0.85  # a random place is that near one in ten times
    assert behind > 5 * GAMES


def test_it_tells_the_nearest_of_each_colour_as_a_plain_sort_does(played):
    for known, frame in zip(played[1].memories, played[1].frames[:, -1], strict=True):
        places, yellow = marks_of(known)
        told = frame[37:-HEADINGS].reshape(-1, VALUES)
        for rows, chosen in zip(np.split(told, [NEAREST_YELLOWS]), (yellow, ~yellow), strict=True):
            nearest = np.array(sorted(places[chosen], key=abs)[: len(rows)])
            expected = nearest / abs(nearest) * NEAR / (NEAR + abs(nearest))
            assert rows[:, 1] + 1j * rows[:, 0] == pytest.approx(expected, abs=1e-4)
    assert abs(played[1].frames[..., 37:]).max() <= 1


def test_a_loaded_policy_builds_the_map_from_plain_observations_and_forgets_it_on_reset():
    policy, env, scores = (
        rlgames.load_policy("pretrained", "banana"),
        gymnasium.make("rlgames/Banana-v0"),
        [],
    )
    assert policy.player.memory.size
    for seed in (0, 1, 2, 0):
        observation, score = env.reset(seed=seed)[0], 0
        policy.reset()
        for _ in range(300):
            observation, reward, *_ = env.step(policy(observation))
            score += reward
        scores.append(score)
    assert scores[0] == scores[-1]
    assert np.mean(scores) > 19


@pytest.mark.parametrize("file", ["b.onnx", "b.pth"])
def test_a_file_that_cannot_hold_the_map_is_refused_with_the_reason(refused, file):
    assert "memory=false" in refused("export banana pretrained -o", file)
