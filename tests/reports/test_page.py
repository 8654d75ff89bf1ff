import base64
import html
import json
import re
import shlex
import shutil
from collections import UserString
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlgames
from rlgames.experiments.sweep import parse_variations, sweep_study
from rlgames.experiments.tuning import tuning_of
from rlgames.runs import loop
from rlgames.runs.folders import claim
from rlgames.runs.run_folder import LOCK_FILE
from support import ROOT, TINY, snapshot, tiny


def page_of(*folders, **options):
    """Without the scripts that it runs."""
    text = rlgames.report(*folders, videos=False, **options).read_text("utf-8")
    return text.partition("<footer>")[0]


def charts_of(page):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', page)[1])


def rates_of(page):
    """The mean and the ends of each interval in its tables, in percent."""
    return np.array(re.findall(r"<b>([\d.]+)%</b><small>([\d.]+) to ([\d.]+)%", page), float)


def commands_of(page):
    """In words that `cli` does not split, and with the files that they need saved."""
    for name, text in re.findall(r"Save this as <code>(.*?)</code>.*?<pre>(.*?)</pre>", page, re.S):
        Path(name).write_text(html.unescape(text), encoding="utf-8")
    lines = re.findall(r'<pre class="command">rlgames (.*?)</pre>', page)
    return [[UserString(word) for word in shlex.split(html.unescape(line))] for line in lines]


def test_a_studys_table_and_bands_are_those_of_its_trials(copied):
    page = page_of("runs/study")
    for _, row in pd.read_csv("runs/study/results.csv").iterrows():
        ends = 100 * row[["win_rate", "win_rate_low", "win_rate_high"]].to_numpy(float)
        assert any(np.allclose(ends, each, atol=0.05) for each in rates_of(page))
    charts = charts_of(page)
    curve = charts["quantities"][0]["curves"][charts["players"].index("structure-4")]
    logs = [pd.read_csv(file) for file in Path().glob("runs/study/trials/1-*/*/metrics.csv")]
    scores = np.array([log["validation"].dropna() for log in logs])
    margin = stats.t.ppf(0.975, 2) * stats.sem(scores)
    assert curve["mean"] == pytest.approx(scores.mean(0), abs=1e-5)
    assert curve["low"] == pytest.approx((scores.mean(0) - margin).clip(0), abs=1e-5)
    assert "reward.weights.guess" in page.partition("<details>")[0]


def test_runs_under_one_label_are_seeds(copied, refused):
    page = page_of(("both", "runs/first"), "both=second")
    scores = [
        rlgames.load_run(run).test.loc["win_rate", "mean"] for run in ("runs/first", "second")
    ]
    assert rates_of(page)[0][0] == pytest.approx(100 * np.mean(scores), abs=0.05)
    assert "2 seeds" in page
    assert "in their seeds" in refused("report a=second a=second")


def test_the_command_of_a_run_makes_the_same_policy(cli):
    changes = {"epsilon": {"end": 1 / 3}, "reward": {"weights": {"win": 3}}, "seed": 5}
    run = loop.train(tiny("q-table", board="3x3/1", **changes), Path("run"))
    (command,) = commands_of(page_of(run))
    assert cli(*command, "--out again").status == 0
    assert Path("again/policy.safetensors").read_bytes() == run.folder.policy.read_bytes()


def test_the_command_of_a_study_finds_all_its_trials_done(cli, copied):
    (command,) = commands_of(page_of("runs/study"))
    assert command[0] == "compare-rewards"
    assert "6 trials were done already" in cli(*command, "--out runs/study").err


@pytest.mark.parametrize("alone", [False, True])
def test_the_command_of_a_sweep_has_its_set_ups(cli, monkeypatch, alone):
    game = tiny("q-table").game
    vary = {"gamma": [0.5, 0.75], "epsilon.end": [0.2, 0.25]}
    study = sweep_study(
        game, vary, alone, 1, [{**TINY["q-table"][1], "steps": 8, "board": "3x3/1"}]
    )
    for trial in study.trials(Path("sweep")):
        loop.train(trial.config, trial.folder)
    Path("sweep/study.json").write_text(json.dumps(study.plan))
    study.launch.save(Path("sweep"))
    page = page_of("sweep")
    assert "Only 0 of 4 trials" in page
    made = []
    monkeypatch.setattr("rlgames_cli.studies.StudyOptions.run", lambda _, study: made.append(study))
    cli(*commands_of(page)[0])
    assert made[0].setups == study.setups


def test_the_command_of_a_tuning_has_its_search(cli, monkeypatch):
    axes = parse_variations(["gamma=0.5..0.99", "envs=2..40:linear", "symmetry=true,false"])
    layer = {**TINY["q-table"][1], "steps": 8, "board": "3x3/1"}
    tuning = tuning_of(tiny("q-table").game, axes, 2, 1, [layer])
    study = tuning.retest({"untuned": tuning.probes.first})
    for trial in study.trials(Path("tune")):
        loop.train(trial.config, trial.folder)
    Path("tune/study.json").write_text(json.dumps({**tuning.plan, "setups": study.plan["setups"]}))
    study.launch.save(Path("tune"))
    made = []
    monkeypatch.setattr("rlgames_cli.sweep.tune", lambda tuning, *_: made.append(tuning))
    cli(*commands_of(page_of("tune"))[0])
    assert (made[0].plan, made[0].trials) == (tuning.plan, 2)


def test_old_stopped_and_running_runs_are_shown_and_left_as_they_are(monkeypatch):
    shutil.copytree(ROOT / "tests/released/format-1/q-table", "runs/old")
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    loop.train(tiny("q-table"), Path("runs/early"), report=lambda now: now.clock.steps == 240)
    Path("runs/new/checkpoint").mkdir(parents=True)
    shutil.copy("runs/early/config.toml", "runs/new")
    with claim(Path("runs/new"), "", LOCK_FILE):
        before = snapshot("runs")
        page = page_of("runs/old", "runs/early", "runs/new")
        assert snapshot("runs") == before
    assert all(note in page for note in ("early was stopped", "new is still training", "no policy"))
    score = rlgames.evaluate("minesweeper", "runs/old")["win_rate"].iloc[1]
    assert f"<b>{score:.2%}</b>" in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("runs", "holds no run, study or audit"),
        ("nowhere", "does not exist"),
        ("second/metrics.csv", "holds no run"),
        ("runs/study/none", "unknown set-up"),
        ("second -o second/metrics.csv", "should end in .html"),
        ("second -o nowhere/page.html", "cannot write"),
        ("runs/first", "test.json is damaged"),
    ],
)
def test_bad_input_gets_a_short_error_and_costs_nothing(copied, refused, arguments, cause):
    Path("report.html").write_text("earlier")
    Path("runs/first/test.json").write_text("{")
    before = snapshot(".")
    assert cause in refused("report", arguments)
    assert snapshot(".") == before


def test_an_audit_brings_its_findings_and_videos_from_wherever_it_now_lies(cli):
    audit = rlgames.audit_reward("minesweeper", "structure-1", quick=True, episodes=50, out="audit")
    video = Path("audit/exploit.mp4")
    rlgames.render_video("minesweeper", "random", output=video, seconds=0.3)
    document = json.loads(Path("audit/audit.json").read_text("utf-8"))
    document["findings"][0]["video"] = r"C:\elsewhere\exploit.mp4"
    Path("audit/audit.json").write_text(json.dumps(document))
    page = html.unescape(rlgames.report(audit).read_text("utf-8"))
    assert document["findings"][0]["message"] in page.replace("<code>", "`").replace("</code>", "`")
    assert document["events"]["reopen"] in page
    assert f"{audit['win_rate'].max():.1%}" in page
    assert base64.b64encode(video.read_bytes()).decode() in page
    assert "audit: hackable" in cli("runs").out
    video.write_bytes(b"")
    assert "missing or damaged" in cli("report audit").err


def test_a_runs_environment_is_not_imported_until_it_is_named_again(cli, monkeypatch):
    monkeypatch.setattr("rlgames.games.gym.Gym.evaluation_episodes", lambda *_: 2)
    source = "import gymnasium\nopen('imported', 'w').close()\n"
    source += "make = lambda: gymnasium.make('FrozenLake-v1')\n"
    Path("own.py").write_text(source)
    rlgames.train("gym", env="own.py:make", steps=100, envs=2, validate_every=100, out="run")
    Path("own.py").write_text(source + "\n")  # so that an import would run it anew
    Path("imported").unlink()
    assert "name it again with --env" in cli("report run").err
    assert "own.py:make" in cli("runs").out
    assert not Path("imported").exists()
    assert charts_of(Path("report.html").read_text("utf-8"))["terms"][0]["reward"]["mean"]
    assert cli("report run --env own.py:make --no-videos").status == 0
    assert "train gym --env own.py:make" in Path("report.html").read_text("utf-8")
