"""What holds for every game."""

import numpy as np
import pytest

from reward_schemes import RewardScheme
from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.player import RandomPlayer
from rlgames.drawing.canvas import new_frame, pixels
from rlgames.drawing.view import Scene
from rlgames.games import find_game
from rlgames.runs.layers import resolve
from rlgames.runs.presets import agents_of, read_presets
from rlgames.runs.registry import AGENTS
from rlgames.runs.trainer import Trainer
from support import GAMES, rollout_of, seeds


@pytest.fixture(params=[*GAMES, "gym", "toy"])
def game(request):
    return request.getfixturevalue("toy") if request.param == "toy" else find_game(request.param)


@pytest.fixture
def given(game):
    """The settings without which the game cannot be played."""
    return {"env": "FrozenLake-v1"} if game.name == "gym" else {}


@pytest.fixture
def options(game, given):
    return game.options(**given)


@pytest.fixture
def simulator(game, options):
    return game.simulator(options)


def test_observations_stay_in_their_space_with_a_legal_action(simulator):
    rollout = rollout_of(simulator, 8)
    for _ in range(100):
        turn = rollout.turn()
        assert all(simulator.observation_space.contains(each) for each in turn.observations)
        assert turn.masks.any(axis=1).all()
        events = rollout.step(RandomPlayer().act(turn)).transition.events
        assert (events["elapsed"] > 0).all()
        assert not (events["terminated"] * events["truncated"]).any()


def test_a_copy_of_the_state_is_a_clone(simulator):
    if simulator.external:
        pytest.skip("the state of an outside program cannot be copied")
    state = simulator.start(seeds(4))
    clone = state.copy()
    actions = simulator.observe(state).masks.argmax(axis=1)
    assert np.array_equal(simulator.step(state, actions), simulator.step(clone, actions))
    assert np.array_equal(state, clone)


def test_results_do_not_depend_on_the_batch_but_on_the_seed(game, simulator):
    def play(batch, seed=0):
        return play_episodes(
            simulator, RandomPlayer(), game.rewards.schemes[0], 70, seed, batch=batch
        )

    assert np.array_equal(play(1), play(64))
    assert not np.array_equal(play(64), play(64, seed=1))


def test_a_reward_changes_the_return_and_no_other_total(game, options, simulator):
    """Every event is paid, so a score that read the return, or a term of it, would differ."""
    score, events = game.metrics(options)[0], game.catalog(options).events
    unpaid, paid = (
        play_episodes(simulator, RandomPlayer(), RewardScheme("all", dict.fromkeys(events, w)), 20)
        for w in (0, 7)
    )
    assert not unpaid["return"].any()
    assert paid["return"] == pytest.approx(7 * sum(unpaid[event] for event in events))
    assert paid["return"].any()
    assert np.array_equal(score.measure(unpaid), score.measure(paid))


def test_an_action_out_of_range_is_refused(simulator):
    for action in (-1, simulator.action_count):
        with pytest.raises(UserError, match="one action from 0"):
            simulator.step(simulator.start(seeds(1)), np.array([action]))


def test_every_preset_builds_for_every_agent(game, given):
    for preset, sections in read_presets(game).items():
        for agent in (
            agents_of(game) if preset in ("default", "compare") else {*sections} & {*AGENTS}
        ):
            robot = {"env": "Pendulum-v1"} if agent == "sac" else {}
            config = resolve(game, given, robot, {"preset": preset, "agent": agent})
            assert Trainer(config, game.simulator(config.options), False).learner.policy()


def test_all_of_rainbow_combines(game, given, simulator):
    switches = dict.fromkeys(("double", "dueling", "prioritized", "noisy", "batch_norm"), True)
    sizes = {"envs": 2, "warmup": 2, "update_every": 2, "batch_size": 4, "replay_size": 64}
    config = resolve(
        game, given, switches, sizes, {"agent": "dqn", "quantiles": 5, "n_step": 2, "history": 2}
    )
    trainer = Trainer(config, simulator)
    noisy = next(each for each in trainer.learner.online.modules() if hasattr(each, "draw_noise"))
    before = noisy.weight_spread.detach().clone()
    for _ in range(6):
        trainer.step()
    assert np.isfinite(trainer.learner.statistics(trainer.clock)["loss"])
    assert (noisy.weight_spread != before).any()


def test_the_view_shows_the_state(game, options, simulator):
    simulator.watched = "recorded"
    view, rollout, pictures = game.view(options), rollout_of(simulator, 1), set()
    for _ in range(6):
        turn, surface = rollout.turn(), new_frame(view.size)
        view.draw(surface, Scene(turn.state[0], turn.frames[0]))
        pictures.add(pixels(surface).tobytes())
        rollout.step(RandomPlayer().act(turn))
    assert len(pictures) > 1
