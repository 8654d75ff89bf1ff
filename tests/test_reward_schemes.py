from pathlib import Path

import numpy as np
import pytest

from reward_schemes import RewardScheme, SchemeError
from reward_schemes.banana import CATALOG
from reward_schemes.files import as_table, find_scheme, from_table
from rlgames.core.player import RandomPlayer
from rlgames.experiments.accounting import account
from rlgames.games import find_game
from support import GAMES, simulator_of

EVENTS = np.array([(2, 0), (0, 1), (1, 1)], [("yellow", "f8"), ("blue", "f8")])


def test_bananas_schemes():
    paid = {
        name: CATALOG.named(name)(EVENTS).tolist() for name in ("plain", "clipped", "yellow-only")
    }
    assert paid == {"plain": [2, -1, 0], "clipped": [1, -1, 0], "yellow-only": [2, 0, 1]}


def test_code_adds_a_term():
    scheme = RewardScheme(
        "pairs", {"blue": -1}, code={"pair": lambda events: events["yellow"] >= 2}
    )
    assert scheme(EVENTS).tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("name", "gauge", "start"), [("pvz", "distance", 9), ("flappy", "alignment", 0)]
)
def test_discounted_shaping_adds_the_same_to_every_episode(name, gauge, start):
    scheme = RewardScheme("shaping", potential={gauge: 2})
    played = account(simulator_of(name), RandomPlayer(), scheme, 30, gamma=0.999)
    assert played.discounted[f"potential {gauge}"] == pytest.approx(-2 * start)
    assert played.terms[f"potential {gauge}"] == pytest.approx(-2 * start)


@pytest.mark.parametrize("name", GAMES)
def test_every_scheme_survives_being_written_down(name):
    catalog = find_game(name).rewards
    assert all(from_table(catalog, as_table(scheme)) == scheme for scheme in catalog.schemes)


def test_files_extend_files_and_built_in_schemes():
    Path("d").mkdir()
    Path("d/base.toml").write_text('extends = "clipped"\n[weights]\nblue = -5\n')
    Path("d/mine.toml").write_text('extends = "base.toml"\n[potential]\nnearness = 1\n')
    expected = RewardScheme("mine", {"yellow": 1, "blue": -5}, {"nearness": 1}, clip=1)
    assert find_scheme(CATALOG, "d/mine.toml") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[weights]\nyelow = 1", "unknown event 'yelow'; did you mean 'yellow'"),
        (b"[weights]\nyellow = inf", "must be finite"),
        (b"[weights]\nyellow = nan", "must be finite"),
        (b'[weights]\nyellow = "1"', "must be a number"),
        (b"[weights]\nyellow = 1,5", "not valid TOML"),
        (b"yellow = 1", r"belongs under \[weights\]"),
        (b"[weight]\nyellow = 1", "did you mean 'weights'"),
        (b"weights = 3", "must be a table"),
        (b'extends = "bad.toml"', "cycle"),
        (b'extends = "gone.toml"', "cannot read gone.toml"),
        (b"", "pays nothing"),
        ("[weights]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(content, cause):
    Path("bad.toml").write_bytes(content)
    with pytest.raises(SchemeError, match=f"bad.toml.*{cause}"):
        find_scheme(CATALOG, "bad.toml")
