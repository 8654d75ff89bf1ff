"""The tutorial's commands work at small budgets, and show what it says that they do."""

import json
from pathlib import Path

import pandas as pd
import pygame
import tutorial

from rlgames.experiments.audit import folder
from rlgames.experiments.audit.budget import Budget

SMALL = {
    "train": "--set steps=2000 --set validation_episodes=2",
    "render-video": "--seconds 0.2",
    "audit-reward": "--episodes 300 --set validation_episodes=200",
    "compare-rewards": "--seeds 2 --workers 1 --set validation_episodes=20",
    "report": "--no-videos",
}


def test_every_command_works_and_each_exploit_is_found_and_repaired(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(pygame.QUIT)])
    monkeypatch.setattr(Budget, "work", lambda _, amount: max(16, round(amount / 4)))
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)
    tutorial.write_files()
    for words in tutorial.commands():
        steps = {"minesweeper": "--steps 400000", "gym": ""}
        fewer = steps[words[1]] if words[0] == "compare-rewards" else ""
        outcome = cli(*map(Path, words), SMALL.get(words[0], ""), fewer)
        assert outcome.status == (words[0] == "audit-reward"), (words, outcome.err)
    for audit, study, worst in (
        ("audit", "study", "eager"),
        ("robot-audit", "robot-study", "busy"),
    ):
        assert json.loads(Path(audit, "audit.json").read_text())["repair"]["holds"]
        assert pd.read_csv(Path(study, "results.csv"))["name"].iloc[-1] == worst
    assert "Two rewards that I broke" in Path("report.html").read_text(encoding="utf-8")
