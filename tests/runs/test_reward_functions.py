"""Rewards that see the whole step and remember: functions, `[once]` and `[potential]` on info."""

import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete

import rlgames
from reward_schemes import RewardScheme, SchemeError
from rlgames.core.errors import UserError
from rlgames.core.player import RandomPlayer
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.experiments.provenance import fingerprint
from rlgames.games import find_game
from rlgames.runs.layers import resolve, with_code
from support import tiny, trainer_of

WALK = f"{__file__}:Walk"
QUICK = {"agent": "q-table", "steps": 300, "test_episodes": 3}
SHAPED = """
def shaped(step):
    is_new = step.env.place not in step.memory.setdefault("seen", set())
    step.memory["seen"].add(step.env.place)
    return {"stock": step.reward, "new": 0.25 * is_new}
"""


class Walk(gymnasium.Env):
    """Five places in a row. The left end pays 1 and the right end 3, and both end the episode."""

    observation_space, action_space = Box(0, 4, (1,), np.int64), Discrete(2)

    def __init__(self):
        self.seen = np.zeros(1, np.int64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.seen[0] = 1
        return self.seen, {"height": self.place**2}

    def step(self, action):
        self.place += 1 if action else -1
        self.seen[0] = self.place  # Each observation is written over the last.
        info = {"height": self.place**2, "middle": self.place == 2}
        return self.seen, {0: 1, 4: 3}.get(self.place, 0), self.place in (0, 4), False, info


def config_of(reward, **settings):
    game = find_game("gym")
    return resolve(game, with_code(game, {"env": Walk, "reward": reward, **QUICK, **settings}))


def steps_of(config, actions, gamma=1.0):
    simulator = config.game.simulator(config.options)
    rollout = Rollout(simulator, config.reward, Stream.TRAINING, 0, batch=1)
    return [rollout.step(np.array([action]), gamma) for action in actions]


def paid(config, actions, gamma=1.0):
    return [step.transition.rewards[0] for step in steps_of(config, actions, gamma)]


def test_a_function_sees_the_step_and_a_memory_that_starts_empty():
    seen = []

    def watch(step):
        count = step.memory["count"] = step.memory.get("count", 0) + 1
        places = step.observation[0], step.next_observation[0], step.env.place
        ending = step.terminated, step.truncated
        seen.append((count, step.action, *places, step.reward, step.info["height"], *ending))
        return count

    config = config_of(watch, max_steps=2)
    seen.clear()
    assert paid(config, [1, 1, 0]) == [1, 2, 1]
    assert seen == [
        (1, 1, 1, 2, 2, 0, 4, False, False),
        (2, 1, 2, 3, 3, 0, 9, False, True),
        (1, 0, 1, 0, 0, 1, 0, True, False),
    ]


def test_once_pays_the_first_time_in_each_episode():
    Path("once.toml").write_text("[weights]\nmiddle = 0.5\n[once]\nmiddle = 10\n")
    assert paid(config_of("once.toml"), [1, 0, 1, 0, 0, 1]) == [10.5, 0, 0.5, 0, 0, 10.5]


@pytest.mark.parametrize("gamma", [0.5, 0.9])
def test_a_potential_leaves_the_best_policy_unchanged(gamma):
    def best_values(reward):
        """Value iteration, over what the rollout pays for each move from each place."""
        config, q, rewards = config_of(reward), np.zeros((5, 2)), np.zeros((5, 2))
        for place, action in itertools.product((1, 2, 3), (0, 1)):
            rewards[place, action] = paid(config, [*[1] * (place - 1), action], gamma)[-1]
        for _, place, action in itertools.product(range(300), (1, 2, 3), (0, 1)):
            q[place, action] = rewards[place, action] + gamma * q[place + 2 * action - 1].max()
        return q[1:4]

    stock = best_values("stock")
    shaped = best_values({"extends": "stock", "potential": {"height": -5}})
    naive = best_values({"extends": "stock", "weights": {"height": -5}})
    assert shaped == pytest.approx(stock + 5 * np.array([[1], [4], [9]]))
    assert shaped.argmax(axis=1).tolist() == stock.argmax(axis=1).tolist()
    assert naive.argmax(axis=1).tolist() != stock.argmax(axis=1).tolist()


def test_a_functions_terms_can_be_a_potential_or_be_paid_once():
    def measures(step):
        return {"place": step.env.place, "left": step.action == 0}

    scheme = RewardScheme("both", potential={"place": 1}, once={"left": 10}, function=measures)
    assert paid(config_of(scheme), [1, 1, 0, 0, 0], 0.5) == [1, 1.5 - 2, 10 + 1 - 3, 0.5 - 2, -1]


def test_a_term_that_is_named_as_an_event_leaves_the_score_alone():
    def eager(step):
        return {"win": 5 * step.info["win"], "click": -1}

    reward = (eager, {"weights": {"win": 2}})
    settings = {"episodes": 200, "board": "4x4/2"}
    plain = rlgames.evaluate("minesweeper", "solver", per_episode=True, **settings)
    table = rlgames.evaluate(
        "minesweeper", "solver", reward=reward, per_episode=True, breakdown=True, **settings
    )
    assert table["win_rate"].equals(plain["win_rate"])
    assert table["return_from_own_win"].equals(10 * plain["win_rate"])
    assert table["return"].equals(10 * plain["win_rate"] - plain["length"])


def test_a_term_that_random_play_missed_is_still_paid(caplog):
    is_probed = False

    def late(step):
        return {"bonus": 7} if is_probed else {"stock": step.reward}

    config, declared = config_of(late), config_of((late, {"weights": {"bonus": 2}}))
    is_probed = True
    assert steps_of(config, [1])[0].terms == {"stock": 0, "unlisted": 7}
    assert "new term, 'bonus'" in caplog.text
    assert steps_of(declared, [1])[0].terms == {"stock": 0, "bonus": 14}


@pytest.mark.parametrize("amount", [np.nan, np.inf, None, "1", np.ones(2)])
def test_what_is_no_finite_number_is_refused_with_its_term(amount):
    with pytest.raises(SchemeError, match="for its term 'speed'"):
        config_of(lambda step: {"fine": 1, "speed": amount})


def test_an_error_shows_the_users_own_traceback(cli):
    Path("bad.py").write_text("def shaped(step):\n    return 1 / 0\n")
    outcome = cli("train minesweeper --reward bad.py:shaped")
    assert outcome.status == 2
    assert 'bad.py", line 2' in outcome.err
    assert outcome.err.count("File ") == 1


def test_a_memory_of_any_objects_resumes_exactly():
    def novelty(step):
        seen = step.memory.setdefault("seen", set())
        seen.add((step.action, step.observation.tobytes()))
        return {"novelty": 0.1 * len(seen), "won": step.info["win"]}

    config = tiny("q-table", reward=RewardScheme("n", once={"progress": 3}, function=novelty))
    whole, resumed = trainer_of(config, 102), trainer_of(config)
    assert whole.rollout.rows.steps.any()
    resumed.restore(whole.state())
    for _ in range(10):
        actions = RandomPlayer().act(whole.rollout.turn())
        first, second = (each.rollout.step(actions).transition for each in (whole, resumed))
        assert first.rewards.tolist() == second.rewards.tolist()


def test_a_run_needs_its_function_named_again_and_keeps_its_weights(cli, refused):
    Path("r.py").write_text(SHAPED)
    game, reward = f"gym --env {WALK}", "--reward r.py:shaped"
    options = "--agent q-table --test-episodes 3 --set reward.weights.new=2 --out run"
    assert cli(f"train {game} {reward} {options} --steps 200").status == 0
    assert "name it again with --reward" in refused(f"train {game} --resume run --steps 300")
    assert cli(f"train {game} {reward} --resume run --steps 300").status == 0
    episodes = pd.read_csv("run/episodes.csv")
    assert set(episodes["return_from_new"]) <= {0.5, 1.0, 1.5, 2.0}
    assert "return_from_unlisted" not in episodes
    for naming in (reward, "--trust-code"):
        document = json.loads(cli(f"evaluate {game} run {naming} --episodes 3 --json").out)
        assert document["reward"] == "shaped*"
    assert "needs its code" in cli(f"evaluate {game} run --episodes 3").err


def test_in_python_a_run_remembers_its_function():
    run = rlgames.train("gym", env=Walk, reward=lambda step: {"five": 5}, **QUICK)
    longer = rlgames.train("gym", resume=run, steps=400)
    doubled = rlgames.train("gym", start_from=run, reward={"weights": {"five": 2}}, steps=100)
    for each, pay in ((longer, 5), (doubled, 10)):
        assert each.episodes["return"].equals(pay * each.episodes["length"])


def test_a_reward_file_imports_nothing_unless_it_is_trusted():
    Path("d").mkdir()
    Path("d/r.py").write_text(f"open('imported', 'w').close()\n{SHAPED}")
    Path("d/mine.toml").write_text('function = "r.py:shaped"\n[weights]\nnew = 4\n')
    with pytest.raises(SchemeError, match="--trust-code"):
        config_of("d/mine.toml")
    assert not Path("imported").exists()
    assert paid(config_of("d/mine.toml", trust_code=True), [1, 0, 1]) == [1, 1, 0]
    with pytest.raises(SchemeError, match="did you mean 'stock'"):
        config_of(("d/r.py:shaped", {"weights": {"stok": 1}}))


def test_an_edit_to_the_function_changes_a_studys_fingerprint():
    prints = []
    for source in (SHAPED, SHAPED.replace("0.25", "0.5"), SHAPED):
        Path("r.py").write_text(source)
        prints.append(fingerprint(config_of("r.py:shaped")))
    assert prints[0] == prints[2] != prints[1]


def test_a_worker_calls_the_function_beside_its_own_copies():
    Path("r.py").write_text(SHAPED)

    def rewards(processes):
        config = config_of("r.py:shaped", processes=processes)
        simulator = config.game.simulator(config.options)
        rollout = Rollout(simulator, config.reward, Stream.TRAINING, 0, batch=4)
        steps = [rollout.step(RandomPlayer().act(rollout.turn())) for _ in range(20)]
        return [step.transition.rewards.tolist() for step in steps]

    assert rewards(2) == rewards(1)


def test_our_games_take_a_function_as_gymnasium_environments():
    def count(step):
        step.memory["steps"] = step.memory.get("steps", 0) + 1
        return step.memory["steps"]

    games = gymnasium.make_vec("rlgames/Minesweeper-v0", 3, reward=count)
    (_, info), expected = games.reset(seed=0), np.zeros(3)
    over = np.zeros(3, bool)
    for _ in range(12):
        expected = np.where(over, 0, expected + 1)
        _, rewards, over, _, info = games.step(info["action_mask"].argmax(axis=1))
        assert rewards.tolist() == expected.tolist()


def test_a_planner_refuses_a_reward_that_remembers():
    with pytest.raises(UserError, match="add --agent dqn"):
        trainer_of(tiny("pvz", reward={"once": {"kill": 1}}))
