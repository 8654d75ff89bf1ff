"""Modern ML-Agents builds, through `mlagents-envs`.

Its own server listens on every interface, so it talks through our loopback link instead.
"""

from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityException
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

from rlgames.foreign.unity.link import Feedback, Link

CONTINUE, TRAINING_TIME_SCALE = 200, 15
MOST_EXCHANGES = 1000  # Our agent must ask for a decision within this many exchanges.


class _Communicator:
    """Takes the place of the library's own gRPC server, with the same methods."""

    def __init__(self, link: Link, greeting: bytes) -> None:
        self.link, self.greeting = link, greeting

    def initialize(self, inputs: Any, poll_callback: object = None) -> Any:
        self._send(inputs)
        return UnityMessageProto.FromString(self.greeting).unity_output

    def exchange(self, inputs: Any, poll_callback: object = None) -> Any:
        answer = self._send(inputs)
        if answer.header.status != CONTINUE:
            raise self.link.failure("closed the connection")
        return answer.unity_output

    def _send(self, inputs: Any) -> UnityMessageProto:
        message = UnityMessageProto(header={"status": CONTINUE}, unity_input=inputs)
        return UnityMessageProto.FromString(self.link.exchange(message.SerializeToString()))

    def close(self) -> None:
        self.link.close()


class ModernPlayer:
    """Follows the first agent that asks for a decision. Any others take action 0."""

    def __init__(self, link: Link, greeting: bytes, seed: int, real_time: bool) -> None:
        class Environment(UnityEnvironment):
            @staticmethod
            def _get_communicator(*_: object) -> _Communicator:
                return _Communicator(link, greeting)

        self.link, engine = link, EngineConfigurationChannel()
        engine.set_configuration_parameters(time_scale=1 if real_time else TRAINING_TIME_SCALE)
        try:
            self.env = Environment(seed=seed, base_port=link.port, side_channels=[engine])
            self.env.reset()
        except UnityException as error:
            raise link.failure(f"was refused: {str(error).splitlines()[0]}") from None
        if len(self.env.behavior_specs) != 1:
            raise link.failure(
                f"has {len(self.env.behavior_specs)} behaviours, and should have one"
            )
        [(self.behaviour, spec)] = self.env.behavior_specs.items()
        if spec.action_spec.continuous_size or len(spec.action_spec.discrete_branches) != 1:
            raise link.failure("should have one discrete branch of actions, and no other")
        if any(len(each.shape) != 1 for each in spec.observation_specs):
            raise link.failure("should have vector observations only")
        self.action_count = spec.action_spec.discrete_branches[0]
        self.sensors = [(each.name, each.shape[0]) for each in spec.observation_specs]
        self.agent: int | None = None

    def reset(self) -> Feedback:
        self.env.reset()
        self.agent = None
        return self._await_agent()

    def step(self, action: int) -> Feedback:
        choice = ActionTuple(discrete=np.array([[action]], np.int32))
        self.env.set_action_for_agent(self.behaviour, self.agent, choice)
        self.env.step()
        return self._await_agent()

    def _await_agent(self) -> Feedback:
        """Step the build until our agent asks for a decision or its episode ends."""
        for _ in range(MOST_EXCHANGES):
            deciding, ended = self.env.get_steps(self.behaviour)
            if self.agent in ended.agent_id_to_index:
                last = ended[self.agent]
                cut = bool(last.interrupted)
                return Feedback(np.concatenate(last.obs), None, float(last.reward), not cut, cut)
            if self.agent is None and len(deciding):
                self.agent = int(deciding.agent_id[0])
            if self.agent in deciding.agent_id_to_index:
                now = deciding[self.agent]
                # Unity marks the actions that are forbidden.
                mask = None if now.action_mask is None else ~now.action_mask[0]
                return Feedback(np.concatenate(now.obs), mask, float(now.reward))
            self.env.step()
        raise self.link.failure("has no agent that asks for decisions")
