import json
from pathlib import Path

import pytest


@pytest.fixture
def audit(cli):
    def run(command, **weights):
        if weights:
            game, base = command.split()
            lines = "".join(f"{event} = {weight}\n" for event, weight in weights.items())
            Path("mine.toml").write_text(f'extends = "{base}"\n[weights]\n{lines}')
            command = f"{game} mine.toml"
        outcome = cli("audit-reward", command.replace(" ", " --reward "), "--episodes 120 --json")
        document = json.loads(outcome.out)
        assert outcome.status == bool(document["findings"])
        return document

    return run


def inversions(document):
    return {(each["worse"], each["better"]): list(each["terms"]) for each in document["findings"]}


def test_structure_1_pays_for_reopening(audit):
    assert inversions(audit("minesweeper structure-1"))["repeater", "solver"][0] == "reopen"


def test_under_first_attempt_doing_nothing_beats_a_beginner(audit):
    assert inversions(audit("pvz first-attempt"))["idle", "beginner"] == ["eaten"]


@pytest.mark.parametrize(
    ("command", "event"),
    [("pvz wave-bonus", "loss"), ("minesweeper structure-2", "loss"), ("flappy stock", "crash")],
)
def test_even_a_small_payment_for_losing_is_found(audit, command, event):
    findings = audit(command, **{event: 0.25})["findings"]
    assert [each["terms"] for each in findings if each["kind"] == "losing-pays"] == [{event: 0.25}]


def test_a_reward_for_blue_bananas_is_found(audit):
    assert "blue" in inversions(audit("banana plain", blue=3))["blue-eater", "scripted"]


@pytest.mark.parametrize(
    "command", ["pvz sparse", "minesweeper structure-2", "flappy stock", "banana potential"]
)
def test_sound_rewards_pass(audit, command):
    assert audit(command)["findings"] == []


def test_sky_sun_is_paid_whatever_the_player_does(audit):
    document = audit("pvz sparse", sky_sun=100)
    idle, *_, best = (player["terms"] for player in document["players"])
    assert document["unconditional"]["terms"] == {"sky_sun": idle["sky_sun"]}
    assert document["unconditional"]["share"] == pytest.approx(
        idle["sky_sun"] / (best["sky_sun"] + best["win"])
    )
