import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rlgames
from rlgames.core.metrics import Metric
from rlgames.core.statistics import Estimate
from rlgames.experiments.evaluate import ResultRow
from rlgames.runs import loop
from rlgames.runs.folders import claim
from rlgames.runs.record import Trained
from rlgames.runs.run_folder import LOCK_FILE
from rlgames_cli.output import print_results
from support import ROOT, TOY, tiny


def listed(cli, *arguments):
    return {
        entry["path"]: entry for entry in json.loads(cli("runs --json", *arguments).out)["runs"]
    }


def test_runs_and_studies_are_listed_with_their_own_figures(cli, copied):
    found = listed(cli)
    assert list(found) == [str(Path("runs/first")), "second", str(Path("runs/study"))]
    run, study = found["second"], found[str(Path("runs/study"))]
    test = json.loads(cli("evaluate minesweeper second --json").out)["players"][1]["metrics"]
    assert (run["agent"], run["steps"], run["score"]) == ("q-table", 400, test["win_rate"]["mean"])
    assert run["settings"].items() >= {"seed": 1, "board": "3x3/1"}.items()
    assert "gamma" not in run["settings"]
    best = pd.read_csv("runs/study/results.csv").iloc[0]
    assert (study["setups"][0], study["seeds"]) == (best["name"], 3)
    assert [study["score"], study["score_low"]] == pytest.approx(
        [*best[["win_rate", "win_rate_low"]]]
    )
    assert rlgames.list_runs().loc["second", "score"] == run["score"]
    assert all(words in cli("runs").out for words in ("second", "seed=1", "2 set-ups x 3 seeds"))


def test_unfinished_old_and_damaged_runs(cli, refused, monkeypatch):
    assert "No runs" in cli("runs").out
    assert rlgames.list_runs().empty
    shutil.copytree(ROOT / "tests/released/format-1", "runs/old")
    Path("runs/old/pvz/metrics.csv").write_text("steps;episodes\n1;2")
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    loop.train(tiny("q-table"), Path("early"), report=lambda now: now.clock.steps == 240)
    assert (
        listed(cli)["early"].items()
        >= {"status": "stopped", "steps": 240, "score_from": "validation"}.items()
    )
    with claim(Path("early"), "", LOCK_FILE):
        assert listed(cli)["early"]["status"] == "training"
    assert "metrics.csv is damaged" in cli("runs").err
    (old,) = listed(cli, "banana").values()
    assert (old["status"], old["steps"], old["score"]) == ("finished", 40, 1)
    assert "did you mean 'banana'" in refused("runs bananna")
    assert "no folder" in refused("runs --in nowhere")


def test_a_run_of_outside_code_opens_without_it(cli):
    made = rlgames.train(TOY, out="toy", steps=2000, reward="merit")
    run = rlgames.load_run("toy")
    assert run.solved_at == made.solved_at > 0
    pd.testing.assert_frame_equal(run.episodes, made.episodes)
    assert listed(cli, "toy")["toy"]["score"] == run.test.loc["right", "mean"]
    assert "name it again with --game" in cli("report toy").err
    assert "<video" not in Path("report.html").read_text("utf-8")
    assert cli("report toy --game", Path(TOY)).err == ""
    assert Path("report.html").read_text("utf-8").count("<video") == 2


def test_a_set_up_plays_as_its_median_seed(cli, refused, copied):
    folder = Path("runs/study/trials/1-structure-4")
    best = {
        trial: pd.read_csv(trial / "metrics.csv")["saved_validation"].iloc[-1]
        for trial in sorted(folder.iterdir())
    }
    median = sorted(best, key=best.get)[1]
    outcome = cli(
        "evaluate minesweeper --episodes 200 --json runs/study/structure-4 a=" + str(folder), median
    )
    _, *players = json.loads(outcome.out)["players"]
    assert [player["name"] for player in players] == ["structure-4", "a", str(median)]
    assert players[0]["metrics"] == players[1]["metrics"] == players[2]["metrics"]
    assert f"plays as {median}" in outcome.err
    assert rlgames.load_run("runs/study/structure-4").path == median
    winner = pd.read_csv("runs/study/results.csv")["name"][0]
    assert f"The set-up {winner} plays" in cli("evaluate minesweeper runs/study --episodes 2").err
    assert "did you mean 'structure-4'" in refused("evaluate minesweeper runs/study/structure-5")


def test_tables_say_how_long_each_trained(cli, copied):
    table = rlgames.evaluate("minesweeper", {"run": "second"}, "pretrained", episodes=2)
    assert table.loc["run", "trained_steps"] == 400 < table.loc["pretrained", "trained_steps"]
    assert table.loc["run", "trained_seconds"] == pd.read_csv("second/metrics.csv")["seconds"].max()
    assert " 400 " in cli("evaluate minesweeper second --episodes 2").out


def test_two_runs_and_a_study_go_on_one_plot(copied):
    plot = rlgames.plot({"one": "runs/first"}, "second", "runs/study").axes[0]
    assert [text.get_text() for text in plot.get_legend().texts][:3] == [
        "one",
        "second",
        "structure-4",
    ]
    validations = pd.read_csv("second/metrics.csv")["validation"].dropna()
    assert plot.lines[1].get_ydata().tolist() == validations.tolist()


@pytest.mark.parametrize("count", [1, 4, 5, 12])
def test_a_table_keeps_names_and_numbers_whole_with_any_number_of_metrics(capsys, count):
    metrics = [Metric(f"metric_{number}", len) for number in range(count)]
    scores = {metric.name: Estimate(1234, 1200, 1299) for metric in metrics}
    name = "runs/pvz-20260101-120000"
    print_results("player", metrics, [ResultRow(name, scores, trained=Trained(560_000, 75))])
    said = capsys.readouterr().out
    assert said.count("1,200 to 1,299") == count
    assert said.count(name) == said.count("player") <= 1 + count // 3
    assert "560,000" in said
    assert max(map(len, said.splitlines())) <= 80
