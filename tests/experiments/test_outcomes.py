"""How a run ends and is judged: `--until`, `--sample`, `--baseline`, and why it failed."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete

import rlgames
from rlgames.core.errors import UserError
from rlgames.core.player import Player, SamplingPlayer, Turn
from rlgames.games import find_game
from rlgames.runs.layers import resolve, with_code
from support import trainer_of

TABLE = {"agent": "q-table", "steps": 2000, "validate_every": 200, "validation_episodes": 4}


class Lever(gymnasium.Env):
    """In each of four steps, action 1 pays `pay`. Nothing but time ends it."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, self.pay * action, False, self.steps == 4, {"idle": action == 0}


class Lottery(Lever):
    """An episode pays 1 or 0 with equal chances, whatever the player does."""

    def step(self, action):
        return 0, int(self.np_random.integers(2)), True, False, {}


class Pedals(Lever):
    """It pays for a change of action, and the player cannot see its last one. Action 2 wastes."""

    action_space = Discrete(4)

    def step(self, action):
        last, self.last = self.last if self.steps else action, action
        self.steps += 1
        return 0, -1 if action > 1 else int(action != last), False, self.steps == 20, {}


@pytest.mark.parametrize("goal", [{"until": 4}, {"until": 0, "score": "idle", "minimize": True}])
def test_a_run_ends_at_its_goal_and_stays_ended(goal):
    run = rlgames.train("gym", env=Lever, test_episodes=5, **TABLE, **goal)
    assert run.trained.steps < 500
    assert (run.status, run.test["mean"]["score"]) == ("finished", goal["until"])
    assert rlgames.train("gym", resume=run).trained.steps == run.trained.steps


def test_a_lucky_validation_does_not_end_a_run():
    game, settings = find_game("gym"), {**TABLE, "env": Lottery, "until": 0.9, "test_episodes": 50}
    trainers = [trainer_of(resolve(game, with_code(game, settings), {"seed": n})) for n in range(8)]
    for trainer in trainers:
        trainer.validate(episodes=1)
    assert any(trainer.best_score == 1 for trainer in trainers)
    assert not any(trainer.is_done for trainer in trainers)


def test_a_goal_that_no_score_can_meet_is_refused(refused):
    assert "from 0 to 1" in refused("train minesweeper --agent q-table --until 95")


def test_sampling_follows_the_probabilities_and_the_mask():
    class Fixed(Player):
        value_name, act = "probability", None

        def values(self, turn):
            return np.tile([0.1, 0.5, 0.3, 0.1], (len(turn.keys), 1))

    masks = np.tile([True, False, True, True], (20_000, 1))
    turn = Turn(None, None, masks, np.arange(20_000, dtype=np.uint64), None)
    shares = np.bincount(SamplingPlayer(Fixed()).act(turn)) / 20_000
    assert shares == pytest.approx([0.2, 0, 0.6, 0.2], abs=0.01)


def test_a_failed_run_says_that_it_met_no_reward():
    run = rlgames.train("gym", env=Lever, env_arg={"pay": 0}, test_episodes=5, **TABLE)
    assert "No reward was ever met" in run.post_mortem
    assert "Every episode ran into the time limit" in run.post_mortem
    assert not rlgames.train("gym", env=Lever, test_episodes=5, **TABLE).post_mortem
    with pytest.raises(UserError, match="needs a policy with probabilities"):
        rlgames.evaluate("gym", run, sample=True)


def test_a_greedy_policy_that_is_stuck_is_tested_by_sampling():
    settings = {"steps": 3000, "envs": 8, "rollout_steps": 20, "gamma": 0.5, "learning_rate": 0.01}
    small = {"trunk": 8, "stream": 8, "validation_episodes": 2, "validate_every": 3000}
    run = rlgames.train("gym", env=Pedals, agent="ppo", test_episodes=10, **settings, **small)
    assert run.test["mean"]["score"] == 0
    assert "stuck where the sampled one does not" in run.post_mortem
    sampled = rlgames.evaluate("gym", run, sample=True, episodes=10)["score"].iloc[1]
    assert f"scores {sampled:g}." in run.post_mortem
    assert sampled > 5


def test_a_baseline_joins_the_table_and_the_report_of_a_sweep_over_a_functions_term(cli, refused):
    Path("mine.py").write_text(
        "def pull(observation):\n    return 1\n\n"
        "def lazy(step):\n    return {'stock': step.reward, 'rest': 2.0 * (step.action == 0)}\n"
    )
    sweep = f"sweep gym --env {__file__}:Lever --agent q-table --steps 400 --test-episodes 3"
    sweep += " --reward mine.py:lazy --vary reward.weights.rest=0,1 --seeds 2 --workers 1 --out s"
    assert "unknown player" in refused(f"{sweep} --baseline nobody")
    document = json.loads(cli(f"{sweep} --baseline rule=mine.py:pull --json").out)
    assert {each["name"]: each["scores"] for each in document["results"]} == {
        "reward.weights.rest=0": [4, 4],
        "rule": [4, 4],
        "reward.weights.rest=1": [0, 0],
    }
    assert pd.read_csv("s/results.csv").query("baseline")["name"].tolist() == ["rule"]
    page = rlgames.report("s", videos=False).read_text(encoding="utf-8")
    assert '"rule":4.0' in page
    assert "--baseline rule=mine.py:pull" in page
