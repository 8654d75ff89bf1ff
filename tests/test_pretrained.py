import json
import shutil

import numpy as np
import pytest

import rlgames
from rlgames.games import all_games, find_game
from rlgames.runs.config import setting_groups
from rlgames.runs.layers import in_shares, resolve
from rlgames.runs.lineup import line_up
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.resume import new_config
from support import GAMES

FILES = [file for game in all_games().values() for file in game.presets.parent.glob("pretrained/*")]


def test_all_of_them_take_at_most_20_mb():
    assert len(FILES) == 6
    assert sum(file.stat().st_size for file in FILES) <= 20e6


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parts[-3]}-{file.stem}")
def test_each_has_the_settings_of_the_preset_that_makes_it(file):
    saved = SavedPolicy.read(file).config
    board = {"board": saved.options.board} if saved.game.name == "minesweeper" else {}
    preset = "default" if file in find_game("pvz").rivals else "best"
    best = resolve(saved.game, {"preset": preset, **board})
    groups = setting_groups(saved.game, best.as_table())
    assert {**in_shares(groups, saved.as_table()), "threads": 0} == {
        **best.as_table(),
        "threads": 0,
    }


@pytest.mark.parametrize(
    ("game", "options", "metric", "least"),
    [
        ("banana", "--episodes 50", "score", 21),
        ("minesweeper", "--episodes 2000", "win_rate", 0.66),
        ("minesweeper", "--episodes 60 --board beginner", "win_rate", 0.75),
        ("minesweeper", "--episodes 20 --board intermediate", "win_rate", 0.55),
        ("minesweeper", "--episodes 12 --board expert", "completion", 0.4),
        ("flappy", "--episodes 4 --max-pipes 20", "pipes", 19),
        ("pvz", "--episodes 6 --difficulty 10", "win_rate", 0.8),
        ("pvz", "--episodes 6 --endless", "waves", 9),
    ],
)
def test_it_plays_well_straight_after_installing(cli, game, options, metric, least):
    outcome = cli("evaluate", game, options, "--json")
    first, *_, last = json.loads(outcome.out)["players"]
    assert (first["name"], last["name"]) == ("random", "pretrained")
    assert first["metrics"][metric]["mean"] < least <= last["metrics"][metric]["mean"]


def test_it_plays_the_game_of_the_others_at_its_own_pace():
    lineup = line_up(find_game("pvz"), ["scripted", "pretrained"], {})
    assert lineup.players[1].saved.config.options.difficulty == 10
    assert [each.options.difficulty for each in lineup.players] == [1, 1]


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "4x4"), ({"first_click": "any"}, "network"), ({"board": "16x30/99"}, "network")],
)
def test_minesweeper_has_a_table_for_one_game_and_a_network_for_all_others(options, name):
    game = find_game("minesweeper")
    assert game.pretrained(game.options(**options)).stem == name


def test_it_can_be_trained_on_for_another_board(monkeypatch):
    monkeypatch.setattr("rlgames.games.minesweeper.Minesweeper.evaluation_episodes", lambda *_: 9)
    game = find_game("minesweeper")
    run = rlgames.train(
        "minesweeper",
        start_from="pretrained",
        board="5x5/3",
        steps=1,
        envs=1,
        validation_episodes=4,
    )
    assert (run.settings["agent"], run.settings["preset"]) == ("imitation", "best")
    bundled = SavedPolicy.read(game.pretrained(game.options(board="5x5/3"))).weights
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


def test_a_named_preset_brings_its_own_reward():
    game, source = find_game("pvz"), {"start_from": "pretrained"}
    assert new_config(game, source, preset="compare").reward.name == "kills-and-result"
    assert new_config(game, source, {"preset": "default"}).reward.name == "kill-penalty"
