import shutil
from pathlib import Path

import pytest

import rlgames
from reward_schemes import RewardScheme
from support import TINY

ODD = '<img src=x onerror="alert(1)"></script>$a$ %{y} & co'


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    """A folder with two runs and a study of two rewards on three seeds, all of the Q-table."""
    folder = tmp_path_factory.mktemp("shelf")
    settings = {**TINY["q-table"][1], "board": "3x3/1"}
    rewards = ["structure-4", RewardScheme(ODD, {"win": 2, "guess": -0.25})]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        rlgames.train("minesweeper", out="runs/first", **settings)
        rlgames.train("minesweeper", out="second", seed=1, **settings)
        rlgames.compare_rewards(
            "minesweeper", rewards, seeds=3, out="runs/study", workers=1, **settings
        )
    return folder


@pytest.fixture
def copied(shelf):
    shutil.copytree(shelf, Path(), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def odd():
    """The name of the study's second reward."""
    return ODD
