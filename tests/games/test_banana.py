import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgames.core.episodes import play_episodes
from rlgames.core.player import ExploringPlayer, Player
from rlgames.games.banana import GAME, rules
from rlgames.games.banana.observation import look
from support import SHARED, seeds, simulator_of, totals_of

SIMULATOR = simulator_of("banana")
POLICIES = SHARED / "data" / "banana_policies"

# Action, forward velocity and displacement on the Unity build, from numblr/drlnd-banananav.
RECORDED = [
    (1, -7.81049, -0.5308),
    (1, -10.51666, -1.4927),
    (1, -11.65855, -2.6206),
    (1, -12.14039, -3.8186),
    (1, -12.34370, -5.0463),
    (0, 1.67894, -5.3349),
    (0, 8.37670, -4.6972),
    (0, 10.75558, -3.7006),
    (1, -3.02164, -3.5752),
    (1, -8.28600, -4.2628),
]


def empty_arena(height=0.0):
    state = SIMULATOR.start(seeds(1))
    state["x"] = state["z"] = state["heading"] = 0
    state["height"], state["bananas"]["x"] = height, 1000
    return state


def put(state, index, x, z, heading=0.0):
    state["bananas"][0, index] = (x, z, math.sin(heading), math.cos(heading), 0)


def rays(state):
    look(state[0])
    return state["observation"][0, :35].reshape(7, 5)


def test_the_recorded_trajectory():
    state = empty_arena(height=1.0)
    for step, (action, velocity, displacement) in enumerate(RECORDED, 1):
        SIMULATOR.step(state, [action])
        tolerance = 0.001 if step <= 8 else 0.05  # the landing comes in step 9
        assert state["observation"][0, 35:] == pytest.approx([0, velocity], abs=tolerance)
        assert state["z"][0] == pytest.approx(displacement, abs=tolerance)


def test_a_right_turn_leaves_the_velocity_to_the_left():
    state = empty_arena()
    for action in (0, 0, 0, 3):
        SIMULATOR.step(state, [action])
    right, ahead = state["observation"][0, 35:]
    assert math.degrees(math.atan2(right, ahead)) == pytest.approx(-30, abs=1e-3)


def test_rays_by_order_kind_and_distance():
    state = empty_arena()
    put(state, 0, 0, 10)
    put(state, 30, 20 * math.cos(math.radians(20)), 20 * math.sin(math.radians(20)))
    seen = rays(state)
    assert seen[1] == pytest.approx([1, 0, 0, 0, (10 - 2.901 / 2 - 0.5) / 50])
    assert seen[0, :4].tolist() == [0, 0, 1, 0]
    assert seen[3].tolist() == [0, 0, 0, 1, 0]
    state["z"] = 30
    assert rays(state)[1] == pytest.approx([0, 1, 0, 0, 19 / 50])


@given(st.floats(-2.5, 2.5), st.floats(3, 30), st.floats(0, math.pi))
def test_a_sphere_cast_equals_marching_a_sphere(x, z, heading):
    state = empty_arena()
    put(state, 0, x, z, heading)
    travel = np.arange(0, 40, 0.001)
    across = abs(-x * math.cos(heading) - (travel - z) * math.sin(heading)) - 1.086 / 2
    along = abs(-x * math.sin(heading) + (travel - z) * math.cos(heading)) - 2.901 / 2
    touching = np.hypot(across.clip(0), along.clip(0)) <= 0.5
    ahead = rays(state)[1]
    assert ahead[0] == touching.any()
    assert 50 * ahead[4] == pytest.approx(travel[touching][0] if touching.any() else 49, abs=0.002)


def test_bananas_add_up_then_fall_back_in_out_of_reach():
    state = empty_arena()
    for index in (0, 1, 30):
        put(state, index, 0, 1.9)
    events = SIMULATOR.step(state, [0])
    assert (events["yellow"][0], events["blue"][0]) == (2, 1)
    state["bananas"]["x"][0, 0], state["bananas"]["z"][0, 0] = state["x"][0], state["z"][0] + 0.3
    state["vz"] = 0
    assert [SIMULATOR.step(state, [2])["yellow"][0] for _ in range(7)] == [0, 0, 0, 0, 0, 1, 0]


def test_walls_hold_the_agent():
    state = empty_arena()
    for _ in range(80):
        SIMULATOR.step(state, [0])
    assert state["z"][0] == pytest.approx(rules.WALL - 0.5)


def test_random_scores_nothing_and_scripted_solves_it():
    random, scripted = totals_of("banana", "random", 1000), totals_of("banana", "scripted", 200)
    assert (random["steps"] == 300).all()
    assert abs(random["return"].mean()) < 0.2
    assert scripted["return"].mean() > 13


class ForeignPolicy(Player):
    def __init__(self, arrays):
        self.layers = [(arrays[f"w{i}"], arrays[f"b{i}"]) for i in range(len(arrays) // 2)]

    def act(self, turn):
        signal = turn.observations
        for number, (weight, bias) in enumerate(self.layers):
            signal = (signal.clip(0) if number else signal) @ weight.T + bias
        return signal.argmax(axis=1)


@pytest.mark.skipif(not POLICIES.exists(), reason="the real-trained policies are not at hand")
def test_policies_trained_on_the_unity_build_keep_their_scores():
    for entry in json.loads((POLICIES / "index.json").read_text()):
        player = ExploringPlayer(ForeignPolicy(np.load(POLICIES / entry["file"])), entry["epsilon"])
        score = play_episodes(SIMULATOR, player, GAME.rewards.schemes[0], 1000)["return"].mean()
        print(f"{entry['repo']}: reported {entry['reported_score']}, here {score:.2f}")
        assert score == pytest.approx(entry["reported_score"], abs=1.5)
