"""Plays an episode through a stock client, in a process of its own: their message names clash.

Arguments: the protocol, the player, and the actions as JSON. It writes steps.json.
"""

import json
import socket
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from grpc._server import _Server


def play_api4(player, port, actions):
    np.float_ = np.float64  # an alias that NumPy 2 removed
    from unityagents import UnityEnvironment

    with closing(UnityEnvironment(player, base_port=port, seed=7)) as env:
        env.reset()
        for action in actions:
            info = env.step(action)["BananaBrain"]
            yield info.vector_observations[0].tolist(), info.rewards[0], info.max_reached[0]


def play_modern(player, port, actions):
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment

    with closing(UnityEnvironment(player, base_port=port, seed=7)) as env:
        env.reset()
        [name] = env.behavior_specs
        for action in actions:
            env.set_actions(name, ActionTuple(discrete=np.array([[action]])))
            env.step()
            deciding, ended = env.get_steps(name)
            steps = ended if len(ended) else deciding
            yield (
                np.hstack(steps.obs)[0].tolist(),
                float(steps.reward[0]),
                bool(ended.interrupted.any()),
            )


if __name__ == "__main__":
    # Both clients would listen on every interface.
    listen = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, at: listen(server, at.replace("[::]", "127.0.0.1"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    protocol, player, actions = sys.argv[1:]
    play = play_api4 if protocol == "api4" else play_modern
    Path("steps.json").write_text(json.dumps(list(play(player, port, json.loads(actions)))))
