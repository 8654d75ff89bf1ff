import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from rlgames.runs import loop
from rlgames.runs.outputs import output_file
from support import RLGAMES, snapshot, tiny


def players(outcome):
    return {player["name"]: player for player in json.loads(outcome.out)["players"]}


def test_json_has_random_first_and_the_saved_players_settings(cli):
    loop.train(tiny("q-table", board="3x3/1"), Path("run"))
    document = json.loads(
        cli("evaluate minesweeper run solver random --episodes 50 --seed 3 --json").out
    )
    assert [player["name"] for player in document["players"]] == ["random", "run", "solver"]
    assert (document["episodes"], document["seed"], document["settings"]["board"]) == (
        50,
        3,
        "3x3/1",
    )
    rate = document["players"][0]["metrics"]["win_rate"]
    assert 0 < rate["low"] < rate["mean"] < rate["high"] < 1


def test_with_no_player_come_the_built_in_ones_and_the_latest_run(cli):
    loop.train(tiny("q-table", steps=8))
    latest = loop.train(tiny("q-table", steps=8)).path
    assert list(players(cli("evaluate minesweeper --episodes 5 --json"))) == [
        "random",
        "solver",
        "pretrained",
        str(latest),
    ]
    elsewhere = cli("evaluate minesweeper --board 5x5/2 --episodes 5 --json")
    assert list(players(elsewhere)) == ["random", "solver", "pretrained"]
    assert "left out" in elsewhere.err


def test_players_of_different_games_need_a_choice(refused, cli, trained):
    loop.train(tiny("minesweeper", board="3x3/1", steps=8), Path("small"))
    assert "different board (3x3/1, 4x4/4)" in refused(
        "evaluate minesweeper small", trained("minesweeper")
    )
    assert (
        cli("evaluate minesweeper --board 5x5/3 --episodes 3 small", trained("minesweeper")).status
        == 0
    )


def test_epsilon_1_makes_anyone_random(cli):
    found = players(cli("evaluate minesweeper solver --epsilon 1 --episodes 200 --json"))
    assert found["solver"]["metrics"] == found["random"]["metrics"]


def test_the_breakdown_adds_up_to_the_return(cli):
    solver = players(
        cli("evaluate minesweeper solver --reward structure-3 --breakdown --episodes 99 --json")
    )["solver"]
    assert sum(solver["terms"].values()) == pytest.approx(solver["metrics"]["return"]["mean"])
    assert solver["terms"]["win"] == pytest.approx(solver["metrics"]["win_rate"]["mean"])


def test_weights_can_be_set_on_top_of_a_named_reward(cli):
    weights = "--reward structure-1 --set reward.weights.win=0 --set reward.weights.loss=0"
    terms = players(cli("evaluate minesweeper solver --breakdown --episodes 9 --json", weights))[
        "solver"
    ]["terms"]
    assert (terms["win"], terms["loss"]) == (0, 0)
    assert terms["guess"] >= 0.3 - 1e-9


def test_a_name_stays_text_in_tables_and_csv(cli, trained):
    name = "=[red]1+1"
    shutil.copytree(trained("q-table"), name)
    assert name in cli("evaluate minesweeper --episodes 5 --csv t.csv", name).out
    assert pd.read_csv("t.csv")["player"].tolist() == ["random", f"'{name}"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("solvr", "did you mean 'solver'"),
        ("--episodes 0", "episodes cannot be 0"),
        ("--episodes 99999999999", "from 1 to 1,000,000"),
        ("--epsilon 2", "epsilon cannot be"),
        ("--seed -1", "seed cannot be"),
        ("--set gamma=1", "unknown setting 'gamma'"),
        ("--csv no/folder.csv", "cannot write no/folder.csv"),
    ],
)
def test_mistakes(refused, options, cause):
    assert cause in refused("evaluate minesweeper", options)


def test_a_table_says_where_the_players_settings_differ(cli, trained):
    loop.train(tiny("minesweeper", masking=False, steps=8), Path("open"))
    command = ("evaluate minesweeper --episodes 20", trained("minesweeper"), "open")
    document = json.loads(cli(*command, "--json").out)
    assert "masking" not in document["settings"]
    assert [player["settings"]["masking"] for player in document["players"]] == [True, True, False]
    assert document["players"][-1]["metrics"]["capped"]["mean"] > 0
    assert "open played with masking=false" in cli(*command).out


@pytest.mark.parametrize("name", ["solver", "random"])
def test_a_name_means_the_users_run_if_there_is_one(cli, trained, name):
    shutil.copytree(trained("q-table"), "mine")
    shutil.copytree(trained("q-table"), name)
    _, named, mine = players(
        cli("evaluate minesweeper --episodes 300 --json", name, "mine")
    ).values()
    assert named["metrics"] == mine["metrics"]


def test_a_player_takes_a_label(cli):
    assert list(players(cli("evaluate minesweeper a=solver --episodes 2 --json"))) == [
        "random",
        "a",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "policy.safetensors",
        "metrics.csv",
        "episodes.csv",
        "test.json",
        "config.toml",
        "checkpoint/state.safetensors",
    ],
)
def test_no_output_replaces_a_runs_file(refused, trained, name):
    before = snapshot(shutil.copytree(trained("q-table"), "run"))
    Path("link.csv").symlink_to(Path("run", name))
    for path in (f"run/{name}", "link.csv"):
        assert "cannot write" in refused("evaluate minesweeper run --episodes 2 --csv", path)
    assert snapshot("run") == before


def test_standard_output_is_written_to_and_not_replaced():
    Path("all.csv").write_text("earlier\n")
    with Path("all.csv").open("a") as file:
        command = "evaluate minesweeper random --episodes 2 --csv /dev/stdout"
        subprocess.run([*RLGAMES, *command.split()], stdout=file, check=True)
    assert Path("all.csv").read_text().startswith("earlier\nplayer,win_rate")


def test_two_writers_of_one_path_have_a_temporary_file_each():
    with output_file(Path("v.mp4"), ".mp4") as first, output_file(Path("v.mp4"), ".mp4") as second:
        first.write_text("first")
        second.write_text("second")
    assert snapshot(".") == {Path("v.mp4"): b"first"}
