import itertools
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import torch

from rlgames.core.errors import UserError
from rlgames.core.player import Player
from rlgames.games import find_game
from rlgames.games.pvz import pieces
from rlgames.games.pvz.view import suggestions
from rlgames.media.clip import render_clip
from rlgames.media.episodes import Episode, find_episodes
from rlgames.media.scenes import playback_of
from rlgames.runs.lineup import line_up
from support import TINY, TOY, rollout_of, simulator_of, totals_of


def scenes_of(lineup, episode):
    with playback_of(lineup, lineup.players[0], episode, True) as playback:
        return list(playback.episode())


def shown_score(game, state):
    """As the last frame has it, under the name of its column in the table."""
    if game == "banana":
        return "score", state["yellow"] - state["blue"]
    if game == "minesweeper":
        return "completion", state["game"]["opened"] / 12
    return ("pipes", state["score"]) if game == "flappy" else ("ticks", state["tick"])


@pytest.mark.parametrize("name", ["banana", "minesweeper", "flappy", "pvz", "ppo"])
def test_it_is_the_episode_of_the_tables_row(cli, trained, name):
    game, player = TINY[name][0], "pretrained" if name in ("banana", "flappy") else trained(name)
    changes = {"max_pipes": 2} if game == "flappy" else {}
    options = "--max-pipes 2" * bool(changes) + " --episodes 4 --seed 7 --episodes-csv e.csv"
    assert cli("evaluate", game, player, options).status == 0
    rows = pd.read_csv("e.csv").query("player != 'random'").set_index("episode")
    lineup = line_up(find_game(game), [player], changes)
    found = find_episodes(lineup, lineup.players[0], [2, "worst", "best"], 7, 4)
    scores = rows[lineup.game.metrics(lineup.options)[0].name]
    assert [each.score for each in found] == [scores[2], scores.min(), scores.max()]
    (alone,) = find_episodes(lineup, lineup.players[0], [2], 7, 4)
    assert alone.actions.tolist() == found[0].actions.tolist()
    column, shown = shown_score(game, scenes_of(lineup, alone)[-1].state)
    assert shown == pytest.approx(rows[column][2])


class SwayedByTheBatch(Player):
    """As a network is, by rounding: it is right in a batch, and wrong alone."""

    def act(self, turn):
        return turn.observations.argmax(axis=1) ^ (len(turn.keys) == 1)


def test_a_replay_keeps_the_moves_that_were_made_in_the_batch(toy):
    lineup = line_up(toy, [SwayedByTheBatch()], {"reward": "merit"})
    (found,) = find_episodes(lineup, lineup.players[0], [3], 0, 8)
    assert scenes_of(lineup, found)[-1].ledger.total == {"right": 5}
    assert scenes_of(lineup, Episode(3))[-1].ledger.total == {"right": 0}


def test_a_game_that_does_not_repeat_itself_is_refused(monkeypatch):
    lineup, calls = line_up(find_game(TOY), [lambda seen: 0], {}), itertools.count()
    kind = type(lineup.game.simulator(lineup.options))
    start = kind.start
    monkeypatch.setattr(kind, "external", True)
    monkeypatch.setattr(kind, "start", lambda s, seeds: start(s, [31 * next(calls)] * len(seeds)))
    with pytest.raises(UserError, match="another course"):
        find_episodes(lineup, lineup.players[0], [0], 0, 1)


def test_a_heat_map_has_one_scale_that_spans_the_game():
    lineup = line_up(find_game("minesweeper"), ["pretrained"], {})
    scenes = scenes_of(lineup, Episode(3))
    values = np.array([scene.values for scene in scenes])
    assert {scene.scale for scene in scenes} == {(np.nanmin(values), np.nanmax(values))}
    assert len(set(np.nanmax(values, axis=1))) > 1


def test_the_best_score_outlasts_its_episode():
    lineup = line_up(find_game("flappy"), ["scripted"], {"max_pipes": 1})
    with playback_of(lineup, lineup.players[0], Episode(), False) as playback:
        list(playback.episode())
        assert (next(playback.episode()).best, playback.rollout.rows.state["score"]) == (1, 0)


def test_pvz_suggests_the_chosen_planting_and_then_the_best_of_each_cell():
    scene = scenes_of(line_up(find_game("pvz"), ["idle"], {}), Episode())[0]
    values = np.full(pieces.ACTIONS, np.nan)
    nut, flower, mine, pea = (
        pieces.action_for(*at) for at in [(3, 0, 0), (1, 0, 0), (7, 2, 5), (2, 4, 4)]
    )
    values[[pieces.WAIT, nut, flower, mine, pea]] = 9, 3, 2, 1, -4
    assert suggestions(scene._replace(action=pea), values) == [pea, nut, mine]


@pytest.mark.parametrize(("seconds", "speed", "first_step"), [(9, 1, 0), (2, 2, 0), (1, 4, 2)])
def test_a_clip_fits_by_speeding_up_and_then_losing_its_start(toy, seconds, speed, first_step):
    lineup = line_up(toy, [lambda seen: 1], {"rounds": 90, "reward": "merit"})
    (episode,) = find_episodes(lineup, lineup.players[0], [1], 0, 2)
    clip = render_clip(lineup, lineup.players[0], episode, Path("c.mp4"), 64, seconds=seconds)
    assert (clip.speed, clip.first_step, clip.values) == (speed, first_step, None)
    with av.open("c.mp4") as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert len(frames) / 30 == clip.seconds <= seconds
    # The coin is white exactly when this player is paid.
    whole = np.isclose(clip.times * 30, np.round(clip.times * 30))
    white = [frames[round(30 * time)][..., 0].mean() > 128 for time in clip.times[whole]]
    assert white == clip.terms["right"][whole].tolist() and any(white)


@pytest.mark.parametrize("name", ["ppo", "pvz"])
def test_a_critics_value_is_in_the_rewards_units(trained, name):
    (named,) = line_up(find_game("pvz"), [trained(name)], {}).players
    turn = rollout_of(simulator_of("pvz"), 3, named.player.history).turn()
    inputs = map(torch.from_numpy, turn[:3])
    raw = named.player.network.predict(*inputs)[1].detach().numpy()
    scale = float(named.saved.weights["reward_scale"])
    assert named.player.state_values(turn) == pytest.approx(scale * raw, rel=1e-4)
    assert scale != 1


def test_flaps_and_each_kind_of_plant_are_counted():
    assert totals_of("flappy", "idle", 2)["flap"].tolist() == [0, 0]
    flapper = totals_of("flappy", "flapper", 2)
    assert (flapper["flap"] == flapper["steps"]).all()
    simulator = simulator_of("pvz", starting_sun=200)
    kinds = range(1, pieces.PLANT_KINDS)
    state = simulator.start(np.zeros(len(kinds), np.uint64))
    events = simulator.step(state, [pieces.action_for(kind, 0, 0) for kind in kinds])
    names = [
        f"planted_{name.lower().replace(' ', '_').replace('-', '_')}"
        for name in pieces.PLANT_NAMES[1:]
    ]
    assert np.array_equal([events[name] for name in names], np.eye(len(kinds)))
