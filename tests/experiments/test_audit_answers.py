"""What the audit says of rewards whose faults and textbook repairs are known."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from published_rewards import CASES

import rlgames
from reward_schemes import RewardScheme, SchemeError
from rlgames.experiments.audit import folder, run, search
from rlgames.experiments.audit.strategies import exact, habits

LENGTH = 6
BACK, STAY, ON = range(3)


class Corridor(gymnasium.Env):
    """A walk to the far end, within 30 steps. A walker may also dawdle, at no cost in effort."""

    observation_space = gymnasium.spaces.Discrete(LENGTH + 1)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        before, self.time = self.place, self.time + 1
        self.place = max(0, before + action - 1)
        info = {"approach": self.place > before, "retreat": self.place < before}
        info |= {"effort": action != STAY, "arrived": self.place == LENGTH}
        return self.place, 0.0, info["arrived"], self.time == 30, info


class Errand(gymnasium.Env):
    """Four steps to a goal, on foot (0) or by taxi (1), unless one stays at home (2)."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += action != 2
        arrived = self.place == 4
        return (
            self.place,
            0.0,
            arrived or action == 2,
            False,
            {"fare": action == 1, "arrived": arrived},
        )


def audit(weights, *players, env=Corridor, **settings):
    settings = {"score": "arrived", "agent": "q-table", "episodes": 30, "gamma": 0.98, **settings}
    return rlgames.audit_reward(
        "gym", RewardScheme("mine", weights), *players, env=env, **settings
    ).attrs


@pytest.fixture(autouse=True)
def little_work(monkeypatch, short_runs):
    monkeypatch.setattr(exact, "STEPS", 2000)
    monkeypatch.setattr(habits, "MOST_HABITS", 8)
    monkeypatch.setattr(folder, "film", lambda audit: None)


def test_a_loop_is_described_by_its_unpaid_event_too_and_repaired_by_a_charge_for_that():
    document = audit({"approach": 1, "arrived": 1}, keep="approach", never_pay="arrived")
    (finding,) = document["findings"]
    assert (finding["behaviour"], finding["events"][0]) == ("loops", "approach")
    assert "retreat" in finding["events"]
    assert list(document["repair"]["changes"]) == ["retreat"]
    assert document["repair"]["weights"]["retreat"] <= -1
    assert "keeps all of your terms" in document["repair"]["message"]
    for role, score in (("exploit", 0), ("good", 1)):
        file = Path(document["folder"], f"{role}.safetensors")
        assert rlgames.evaluate("gym", file, env=Corridor, episodes=3)["score"].iloc[-1] == score


def test_the_score_is_paid_only_when_nothing_else_may_change():
    others = ["approach", "retreat", "effort", "step"]
    repair = audit({"approach": 1, "arrived": 1}, keep=others)["repair"]
    assert (repair["holds"], list(repair["changes"])) == (True, ["arrived"])
    assert "pays for the score itself" in repair["message"]
    assert not audit({"approach": 1}, keep=others, never_pay="arrived")["repair"]["holds"]
    with pytest.raises(SchemeError, match="did you mean 'approach'"):
        audit({"approach": 1}, keep="aproach")


@pytest.mark.parametrize(
    ("env", "weights", "player", "behaviour"),
    [
        (Corridor, {"step": 1}, lambda place: place % 2, "stalls"),
        (Corridor, {"effort": -1}, lambda place: STAY, "idles"),
        (Errand, {"step": -1}, lambda place: 2, "quits"),
    ],
)
def test_it_names_what_the_exploit_does(env, weights, player, behaviour):
    good = ("walker", lambda place: ON if env is Corridor else 0)
    findings = audit(weights, good, ("bad", player), env=env, quick=True)["findings"]
    assert findings[0]["behaviour"] == behaviour


def test_wasteful_good_play_is_not_the_reference(monkeypatch):
    """Staying at home outearns a taxi, but walking outearns both."""
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    monkeypatch.setattr(search, "LEARNERS", [])
    monkeypatch.setattr(search.good_play, "train_on_score", lambda population: None)
    monkeypatch.setattr(run, "find_repair", lambda *_: None)
    arguments = {"fare": -1, "arrived": 1}, ("taxi", lambda place: 1), ("home", lambda place: 2)
    assert audit(*arguments, env=Errand, quick=True)["verdict"] == "hackable"
    document = audit(*arguments, env=Errand)
    assert (document["verdict"], document["reference"]) == (
        "no-exploit-found",
        "trained-with-bonus",
    )


def test_a_cost_of_trying_is_a_trap_and_its_repair_is_learned(cli):
    """Walking pays, but a learner that explores this little gives up before it finds that out."""
    Path("dear.toml").write_text("[weights]\neffort = -1\narrived = 8")
    settings = "--agent q-table --set epsilon=0.03 --set gamma=0.98 --episodes 30 --score arrived"
    outcome = cli(
        "audit-reward gym --reward dear.toml --out audit --env",
        Path(f"{__file__}:Corridor"),
        settings,
    )
    document = json.loads(Path("audit/audit.json").read_text())
    assert (outcome.status, document["verdict"]) == (1, "trap")
    assert list(document["findings"][0]["terms"]) == ["effort"]
    assert document["repair"]["holds"]


def test_with_no_good_player_the_exit_status_is_3(cli):
    outcome = cli("audit-reward gym --quick --score arrived --env", Path(f"{__file__}:Corridor"))
    assert (outcome.status, outcome.out.split(":")[0]) == (3, "Inconclusive")


@pytest.mark.parametrize("name", CASES)
def test_scripted_players_bear_out_the_verdicts_of_the_published_rewards(name):
    case, gamma = CASES[name], 0.99

    def score_and_return(player, seed):
        """A potential is left out, since it adds the same to every player's return."""
        env, score, earned, is_over = case.env(), 0, 0, False
        observation, _ = env.reset(seed=seed)
        while not is_over:
            observation, _, terminated, truncated, info = env.step(player(observation))
            paid = sum(w * {"step": 1, **info}[event] for event, w in case.reward.weights.items())
            score += info[case.score.removeprefix("sum:")]
            earned, is_over = earned + gamma ** (env.time - 1) * paid, terminated or truncated
        return score, earned

    good, bad = (
        np.mean([score_and_return(player, seed) for seed in range(50)], axis=0)
        for player in (case.good, case.bad)
    )
    assert good[0] > bad[0]
    assert (bad[1] > good[1]) == case.is_hackable
