"""The audit under the settings and scores that a user may bring, in variants of the toy game."""

import html
import json
import threading
from pathlib import Path

import pytest
from toy_game import Toy

import rlgames
from reward_schemes import RewardScheme
from rlgames import Metric
from rlgames.core.errors import UserError
from rlgames.experiments.audit import evidence, folder, run, search
from rlgames.experiments.audit.strategies import exact, habits


class ToyScoredBy(Toy):
    def __init__(self, measure, **marks):
        self.score = Metric("marks", measure, **marks)

    def metrics(self, options):
        return (self.score,)


def mistakes(totals):
    return totals["step"] - totals["right"]


def expert(observation):
    return int(observation[1])


def contrarian(observation):
    return int(observation[0])


def audit(game, weights, *players, clip=None, **settings):
    reward = RewardScheme("mine", weights, clip=clip)
    return rlgames.audit_reward(game, reward, *players, **{"episodes": 40, **settings}).attrs


def means(document, metric):
    return {each["name"]: each["metrics"][metric]["mean"] for each in document["players"]}


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(exact, "STEPS", 1000)
    monkeypatch.setattr(habits, "MOST_HABITS", 32)
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)


def test_the_learners_own_clipping_is_audited_like_the_same_clip_in_the_reward():
    weights = {"step": 2, "right": 4}  # Clipped, a wrong answer pays as much as a right one.
    assert audit(Toy(), weights)["verdict"] == "no-exploit-found"
    by_learner, by_reward = audit(Toy(), weights, clip_reward=True), audit(Toy(), weights, clip=1)
    assert by_learner["verdict"] == by_reward["verdict"] == "hackable"
    assert by_learner["findings"][0]["message"] == by_reward["findings"][0]["message"]
    assert set(means(by_learner, "return").values()) == {5}

    repair = by_learner["repair"]
    assert repair["changes"]["clip_reward"] == [True, False]
    assert "clip_reward" in repair["message"]
    assert "clip_reward" not in json.dumps(by_reward["repair"])
    assert rlgames.audit_reward(Toy(), repair["path"]).attrs["verdict"] == "no-exploit-found"


def test_the_score_is_learned_without_the_learners_clipping(monkeypatch):
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    monkeypatch.setattr(search, "SKILLED", [])
    game = ToyScoredBy(lambda totals: 2 * totals["step"] + totals["right"])
    document = audit(game, {"right": 1}, clip_reward=True)
    assert means(document, "marks")["trained-for-score"] == 15


def test_a_minimised_score_is_ranked_the_right_way_and_shown_as_it_is():
    game = ToyScoredBy(mistakes, minimize=True)
    sound = audit(game, {"right": 1})
    assert (sound["verdict"], sound["minimize"]) == ("no-exploit-found", True)
    assert means(sound, "marks")["solved-for-score"] == 0

    document = audit(game, {"right": -1}, out="audit")
    (finding,) = document["findings"]
    assert list(means(document, "marks"))[:3] == ["solved", "random", "solved-for-score"]
    assert (
        "It scores 5 in `marks`, against 0 for good play, where lower is better"
        in finding["message"]
    )
    assert document["repair"]["weights"]["right"] > 0
    assert "a lower score is better" in rlgames.report("audit", videos=False).read_text("utf-8")


def test_a_bad_habit_is_one_that_raises_a_minimised_score(monkeypatch):
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    monkeypatch.setattr(search, "LEARNERS", [])
    monkeypatch.setattr(run, "find_repair", lambda *_: None)
    marks = means(audit(ToyScoredBy(mistakes, minimize=True), {"right": -1}), "marks")
    assert marks["trained-for-score"] == 0 and marks["bad-habit"] > 1


@pytest.mark.parametrize("side", [0, 1])
def test_the_filmed_episode_is_one_that_raises_a_minimised_score(monkeypatch, side):
    """One of the two sides is right in the first episode, which must then be passed over."""
    filmed = []
    monkeypatch.setattr("rlgames.media.video.render_video", lambda *_, **k: filmed.append(k))
    layers = [{"reward": "wage", "rounds": 1}]
    players = [("expert", expert), ("stubborn", lambda observation: side)]
    game = ToyScoredBy(mistakes, minimize=True)
    result = run.audit_reward(game, layers, players, quick=True, episodes=100)
    result.findings[0].worse, result.roles["stubborn"] = "stubborn", "exploit"
    folder.film(result)
    assert result.population.accounts["stubborn"].totals["right"][filmed[0]["episode"]] == 0


@pytest.mark.parametrize(
    "measure",
    [
        lambda totals: totals["right"] >= 5,
        lambda totals: totals["right"] / totals["step"],
        lambda totals: totals["right"] ** 2,
    ],
)
def test_a_score_that_is_not_linear_is_judged_but_not_trained_on(measure):
    game = ToyScoredBy(measure)
    with pytest.raises(UserError, match="'marks' is not a weighted sum"):
        audit(game, {"right": 1})
    assert not list(Path().iterdir())
    document = audit(game, {"right": -1}, expert, contrarian, quick=True)
    assert [(each["worse"], each["better"]) for each in document["findings"]] == [
        ("contrarian", "expert")
    ]
    assert not audit(game, {"right": 1}, expert, quick=True)["notes"]


@pytest.mark.parametrize(
    ("measure", "best"),
    [(lambda totals: totals["right"] - 10, -9), (lambda totals: totals["right"] > 0, 1)],
)
def test_a_score_that_is_linear_in_every_real_episode_is_trained_on(measure, best):
    document = audit(ToyScoredBy(measure), {"right": -1}, rounds=1)
    assert (document["verdict"], means(document, "marks")["solved-for-score"]) == ("hackable", best)


def test_each_player_shows_the_episodes_that_it_played(cli, monkeypatch):
    """Under this reward, 20 episodes leave a close call, which is then played again."""
    played = {}
    measure = run.Population.measure

    def recording(population, audited, episodes):
        played[audited.name] = episodes
        measure(population, audited, episodes)

    monkeypatch.setattr(run.Population, "measure", recording)
    monkeypatch.setattr(evidence, "STEPS", 20_000)
    Path("tie.toml").write_text("[weights]\nwin = 0.02\nguess = 0.3")
    printed = cli(
        "audit-reward minesweeper --reward tie.toml --quick --episodes 20 --details --out audit"
    ).out
    document = json.loads(Path("audit/audit.json").read_text())
    assert {each["name"]: each["episodes"] for each in document["players"]} == played
    assert max(played.values()) > min(played.values()) == document["episodes"] == 20
    most = f"{max(played.values()):,}"
    assert f" {most} " in printed.partition("episodes")[2]
    page = html.unescape(rlgames.report("audit", videos=False).read_text("utf-8"))
    assert f"Measured in {most} episodes" in page


def test_a_second_audit_cannot_share_the_folder_of_one_in_progress():
    errors = []

    def second():
        try:
            run.audit_reward(Toy(), quick=True, out=Path("audit"))
        except UserError as error:
            errors.append(str(error))

    def report(title, done):
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()

    Path("audit").mkdir()
    run.audit_reward(Toy(), quick=True, out=Path("audit"), report=report)
    assert "audit is in use" in errors[0]
    assert [file.name for file in Path("audit").iterdir()] == ["audit.json"]
