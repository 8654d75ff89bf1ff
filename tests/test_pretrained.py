import json
import shutil

import numpy as np
import pytest

import rlgames
from rlgames.games import all_games, find_game
from rlgames.runs.layers import resolve
from rlgames.runs.lineup import line_up
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.resume import new_config
from support import GAMES

FILES = [file for game in all_games().values() for file in game.presets.parent.glob("pretrained/*")]


def test_all_of_them_take_at_most_20_mb():
    assert len(FILES) == 7
    assert sum(file.stat().st_size for file in FILES) <= 20e6


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parts[-3]}-{file.stem}")
def test_each_has_the_settings_of_the_best_preset(file):
    saved = SavedPolicy.read(file).config
    board = {"board": saved.options.board} if saved.game.name == "minesweeper" else {}
    best = resolve(saved.game, {"preset": "best", **board})
    in_steps = best.as_table()
    for key, value in in_steps.items():
        if isinstance(value, dict) and "share" in value:
            steps = round(value.pop("share") * best.run.steps)
            in_steps[key] = {**value, "steps": steps} if value else steps
    assert {**saved.as_table(), "threads": 0} == {**in_steps, "threads": 0}


@pytest.mark.parametrize(
    ("game", "options", "metric", "least"),
    [
        ("banana", "--episodes 50", "score", 19),
        ("minesweeper", "--episodes 2000", "win_rate", 0.66),
        ("minesweeper", "--episodes 60 --board beginner", "win_rate", 0.75),
        ("minesweeper", "--episodes 6 --board intermediate", "completion", 0.5),
        ("minesweeper", "--episodes 4 --board expert", "completion", 0.3),
        ("flappy", "--episodes 4 --max-pipes 20", "pipes", 19),
        ("pvz", "--episodes 6 --difficulty 10", "win_rate", 0.8),
    ],
)
def test_it_plays_well_straight_after_installing(cli, game, options, metric, least):
    outcome = cli("evaluate", game, options, "--json")
    first, *_, last = json.loads(outcome.out)["players"]
    assert (first["name"], last["name"]) == ("random", "pretrained")
    assert first["metrics"][metric]["mean"] < least <= last["metrics"][metric]["mean"]
    assert "learned with" not in outcome.err


def test_it_plays_the_game_of_the_others_at_its_own_pace():
    lineup = line_up(find_game("pvz"), ["pretrained"], {"simulations": 2})
    (entrant,) = lineup.entrants
    assert (lineup.options.difficulty, entrant.options.difficulty) == (1, 1)
    assert (entrant.player.simulator.options.difficulty, entrant.player.settings.simulations) == (
        1,
        2,
    )


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "4x4"),
        ({"first_click": "any"}, "beginner"),
        ({"board": "8x8/10"}, "beginner"),
        ({"board": "15x15/35"}, "intermediate"),
        ({"board": "16x30/99"}, "expert"),
    ],
)
def test_minesweeper_chooses_by_the_board(options, name):
    game = find_game("minesweeper")
    assert game.pretrained(game.options(**options)).stem == name


def test_another_board_gets_a_warning_and_can_be_trained_on(cli, monkeypatch):
    monkeypatch.setattr("rlgames.games.minesweeper.Minesweeper.evaluation_episodes", lambda *_: 9)
    assert "learned with board=9x9/10" in cli("evaluate minesweeper --board 5x5/3 --episodes 2").err
    game = find_game("minesweeper")
    config = new_config(game, {"start_from": "pretrained", "board": "5x5/3", "envs": 2})
    assert (config.preset, config.learner.dense_rewards) == ("best", True)
    run = rlgames.train(
        "minesweeper", start_from="pretrained", board="5x5/3", steps=1, validation_episodes=4
    )
    bundled = SavedPolicy.read(game.pretrained(config.options)).weights
    assert all(np.array_equal(bundled[k], v) for k, v in SavedPolicy.read(run.path).weights.items())


@pytest.mark.parametrize("game", GAMES)
def test_a_video_shows_the_latest_run_or_else_pretrained(cli, trained, game):
    assert cli("render-video", game, "--seconds 0.2 -o v.mp4").out.endswith("of pretrained\n")
    shutil.copytree(trained(game), "runs/mine")
    assert cli("render-video", game, "--seconds 0.2 -o v.mp4").out.endswith("mine\n")


def test_a_users_own_run_of_that_name_is_not_shadowed(trained):
    bundled = rlgames.evaluate("banana", "pretrained", episodes=3).loc["pretrained", "score"]
    shutil.copytree(trained("banana"), "pretrained")
    assert rlgames.evaluate("banana", "pretrained", episodes=3).loc["pretrained", "score"] < 5
    assert rlgames.evaluate("banana", episodes=3).loc["pretrained", "score"] == bundled > 10


def test_it_loads_as_a_function():
    policy = rlgames.load_policy("pretrained", "minesweeper", board="beginner")
    assert policy(np.full((9, 9), -1), np.ones(81)) in (0, 8, 72, 80)  # it opens in a corner
    with pytest.raises(ValueError, match="name the game"):
        rlgames.load_policy("pretrained")


def test_a_named_preset_brings_its_own_reward(trained):
    game, source = find_game("minesweeper"), {"start_from": str(trained("odds"))}
    assert new_config(game, source, preset="compare").reward.name == "openings"
    assert new_config(game, source, {"preset": "default"}).reward.name == "structure-4"
