"""A stand-in for a Unity player, which serves our simulator. It is not the Unity build.

It speaks through the stock clients' own message classes, so it shares no schema with the product.
Arguments: the protocol (api4 or modern), a fault or `none`, a file for its log, and Unity's flags.
The fault `stock:RAYS:VELOCITY` writes the rays as ML-Agents' own sensor does, under those names.
"""

import argparse
import json
import os
import time

import grpc
import numpy as np

from rlgames.games.banana.simulator import BananaSimulator

SIMULATOR = BananaSimulator()
STEP, RESET = 0, 1


class Arena:
    def __init__(self, seed, arguments):
        self.seed, self.arguments, self.episodes, self.steps = seed, arguments, 0, 0
        self.reset()

    def reset(self):
        self.state = SIMULATOR.start(np.array([self.seed + self.episodes], np.uint64))
        self.episodes += 1

    def observation(self):
        seen = self.state["observation"][0].tolist()
        faulty = {"other-game": seen[:8], "velocity-first": seen[35:] + seen[:35]}
        return faulty.get(self.arguments.fault, seen)

    def sensors(self):
        """Named parts of the observation, sorted by name as Unity does."""
        seen, fault = self.observation(), self.arguments.fault
        if not fault.startswith("stock:"):
            return [("", seen[:5]), ("", seen[5:])]
        ours = dict(
            zip((20, 90, 160, 45, 135, 70, 110), np.reshape(seen[:35], (7, 5)), strict=True)
        )
        rays = []
        for degrees in (90, 70, 110, 45, 135, 20, 160):
            *tags, missed, distance = ours[degrees]
            rays += [*tags, missed, 1.0 if missed else distance]
        _, name, other = fault.split(":")
        return sorted([(name, rays), (other, seen[35:])], key=lambda part: part[0])

    def step(self, action):
        self.steps += 1
        if self.arguments.fault == "crash" and self.steps == 100:
            os._exit(3)
        events = SIMULATOR.step(self.state, [int(action)])[0]
        if events["truncated"]:
            log(self.arguments, score=int(self.state["yellow"][0] - self.state["blue"][0]))
        return events["yellow"] - events["blue"], bool(events["truncated"])


def log(arguments, **entry):
    with open(arguments.log, "a") as file:  # noqa: PTH123
        print(json.dumps(entry), file=file)


def serve_api4(arguments):
    import communicator_objects as api

    stub = api.UnityToExternalStub(grpc.insecure_channel(f"127.0.0.1:{arguments.port}"))

    def call(**output):
        return stub.Exchange(
            api.UnityMessage(header={"status": 200}, unity_output=output),
            wait_for_ready=True,
            timeout=60,
        )

    brain = {
        "vector_observation_size": 37,
        "num_stacked_vector_observations": 1,
        "vector_action_size": 4,
    }
    brain |= {"vector_observation_space_type": 1, "brain_name": "BananaBrain", "brain_type": 2}
    reply = call(
        rl_initialization_output={
            "name": "Academy",
            "version": "API-4",
            "brain_parameters": [brain],
        }
    )
    arena = Arena(reply.unity_input.rl_initialization_input.seed, arguments)
    reply = call()
    while reply.header.status == 200:
        command, reward, done = reply.unity_input.rl_input, 0, False
        if command.command == STEP:
            reward, done = arena.step(
                command.agent_actions["BananaBrain"].value[0].vector_actions[0]
            )
        if command.command == RESET or done:
            arena.reset()  # like the Udacity build, before it reports the last step
        agent = {
            "stacked_vector_observation": arena.observation(),
            "reward": reward,
            "done": done,
            "max_step_reached": done,
        }
        reply = call(
            rl_output={
                "global_done": done,
                "agentInfos": {"BananaBrain": api.UnityRLOutput.ListAgentInfoProto(value=[agent])},
            }
        )


def serve_modern(arguments):
    from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
    from mlagents_envs.communicator_objects.unity_rl_output_pb2 import UnityRLOutputProto
    from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import (
        UnityToExternalProtoStub,
    )

    stub = UnityToExternalProtoStub(grpc.insecure_channel(f"127.0.0.1:{arguments.mlagents_port}"))
    name = "Banana?team=0"

    def call(**output):
        return stub.Exchange(
            UnityMessageProto(header={"status": 200}, unity_output=output),
            wait_for_ready=True,
            timeout=60,
        )

    def agent(**fields):
        parts = [
            {"name": sensor, "shape": [len(part)], "float_data": {"data": part}}
            for sensor, part in arena.sensors()
        ]
        return {"id": arena.episodes, "observations": parts, "action_mask": [False] * 4, **fields}

    greeting = {"name": "Academy", "communication_version": "1.5.0", "package_version": "2.0.0"}
    reply = call(
        rl_initialization_output={**greeting, "capabilities": {"baseRLCapabilities": True}}
    )
    arena = Arena(reply.unity_input.rl_initialization_input.seed, arguments)
    reply = call()
    brains = [
        {
            "brain_name": name,
            "action_spec": {"num_discrete_actions": 1, "discrete_branch_sizes": [4]},
        }
    ]
    while reply.header.status == 200:
        command, reward, done, agents = reply.unity_input.rl_input, 0, False, []
        if command.command == STEP:
            reward, done = arena.step(command.agent_actions[name].value[0].discrete_actions[0])
        if done:
            agents, reward = [agent(reward=reward, done=True, max_step_reached=True)], 0
        if command.command == RESET or done:
            arena.reset()
        report = {
            "agentInfos": {
                name: UnityRLOutputProto.ListAgentInfoProto(value=[*agents, agent(reward=reward)])
            }
        }
        reply, brains = (
            call(rl_output=report, rl_initialization_output={"brain_parameters": brains}),
            [],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for argument in ("protocol", "fault", "log", "--port", "--mlagents-port"):
        parser.add_argument(argument)
    arguments, flags = parser.parse_known_args()
    log(arguments, pid=os.getpid(), folder=os.getcwd(), flags=flags)  # noqa: PTH109
    if arguments.fault == "silent":
        time.sleep(120)
    (serve_api4 if arguments.protocol == "api4" else serve_modern)(arguments)
