"""Names for actions and observation entries, and the plot of an environment with no picture."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rlgames.core.errors import UserError
from rlgames.drawing import canvas
from rlgames.drawing.view import Scene
from rlgames.games import find_game
from rlgames.games.gym.plot import COLOURS, MARGIN
from rlgames.games.gym.view import STAGE
from rlgames.runs.layers import with_code
from rlgames.runs.resume import new_config
from support import rollout_of


class Tank(gymnasium.Env):
    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Discrete(2)
    action_names = ("drain", "fill")

    def reset(self, seed=None, options=None):
        self.level = 0
        return np.zeros(1), {}

    def step(self, action):
        self.level += 2 * action - 1
        return np.array([self.level]), 0, abs(self.level) == 50, False, {}


def config_of(**settings):
    game = find_game("gym")
    return new_config(game, with_code(game, {"env": Tank, **settings}))


def test_names_come_from_the_environment_or_the_user():
    config = config_of(observation_names="level")
    description = config.game.view(config.options).description
    assert (description.action_names, description.entry_name(0)) == (["0 drain", "1 fill"], "level")
    with pytest.raises(UserError, match=r"3 names, and .* has 2 actions"):
        config_of(action_names="a,b,c")


@pytest.mark.parametrize(("action", "slope"), [(1, -1), (0, 1)])
def test_the_plot_follows_the_observation(action, slope):
    config = config_of()
    view = config.game.view(config.options)
    with closing(config.game.simulator(config.options)) as simulator:
        simulator.watched = "recorded"
        rollout = rollout_of(simulator, 1)
        for _ in range(20):
            rollout.step(np.array([action]))
        surface = canvas.new_frame(view.size)
        view.draw(surface, Scene(rollout.rows.state[0], rollout.rows.frames[0]))
    stage = canvas.pixels(surface)[:, STAGE.left + MARGIN + 16 :].astype(int)
    down, right = np.nonzero(abs(stage - COLOURS[0]).sum(axis=2) < 60)
    assert np.corrcoef(right, down)[0, 1] == pytest.approx(slope, abs=0.01)
