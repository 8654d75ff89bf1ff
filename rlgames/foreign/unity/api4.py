"""The protocol of the Udacity build (API-4)."""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from rlgames.foreign.unity.link import Feedback, Link

CONTINUE, STEP, RESET, EXTERNAL_BRAIN, DISCRETE = 200, 0, 1, 2, 0

# These are the protocol's fields that we use, each with its number and type. `[T]` is a repeated
# field, and a map is written as a repeated message with a key and a value.
SCHEMA = {
    "Message": {"header": (1, "Header"), "output": (2, "Output"), "input": (3, "Input")},
    "Header": {"status": (1, "int32")},
    "Input": {"command": (1, "Command"), "setup": (2, "Setup")},
    "Setup": {"seed": (1, "int32")},
    "Command": {"brains": (1, "[BrainActions]"), "is_training": (3, "bool"), "kind": (4, "int32")},
    "BrainActions": {"key": (1, "string"), "value": (2, "Actions")},
    "Actions": {"agents": (1, "[Action]")},
    "Action": {"values": (1, "[float]")},
    "Output": {"report": (1, "Report"), "greeting": (2, "Greeting")},
    "Greeting": {"version": (2, "string"), "brains": (5, "[Brain]")},
    "Brain": {
        "actions": (3, "int32"),
        "space": (6, "int32"),
        "name": (8, "string"),
        "kind": (9, "int32"),
    },
    "Report": {"global_done": (1, "bool"), "brains": (2, "[BrainAgents]")},
    "BrainAgents": {"key": (1, "string"), "value": (2, "Agents")},
    "Agents": {"agents": (1, "[Agent]")},
    "Agent": {
        "observation": (1, "[float]"),
        "reward": (7, "float"),
        "done": (8, "bool"),
        "timed_out": (9, "bool"),
    },
}


def _message_class() -> Any:
    """Build the protobuf class from SCHEMA, so that no generated code need be shipped."""
    file = descriptor_pb2.FileDescriptorProto(name="api4.proto", package="rlgames", syntax="proto3")
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            field, kind = message.field.add(name=name, number=number), spelling.strip("[]")
            field.label = field.LABEL_OPTIONAL if kind == spelling else field.LABEL_REPEATED
            if kind in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".rlgames.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["rlgames.Message"]


Message = _message_class()


class Api4Player:
    """A build with one external brain and one agent. `greeting` is its first call."""

    def __init__(self, link: Link, greeting: bytes, seed: int, real_time: bool) -> None:
        self.link, self.real_time = link, real_time
        hello = self._parse(greeting).greeting
        brains = [brain for brain in hello.brains if brain.kind == EXTERNAL_BRAIN]
        if hello.version != "API-4":
            raise link.failure(f"speaks '{hello.version}', and not API-4")
        if len(brains) != 1 or brains[0].space != DISCRETE:
            raise link.failure("should have one external brain, with discrete actions")
        self.brain, self.action_count = brains[0].name, brains[0].actions
        self.sensors: list[tuple[str, int]] = []
        self._send(setup={"seed": seed})

    def reset(self) -> Feedback:
        return self._command(kind=RESET, is_training=not self.real_time)

    def step(self, action: int) -> Feedback:
        actions = {"key": self.brain, "value": {"agents": [{"values": [action]}]}}
        return self._command(kind=STEP, brains=[actions])

    def _command(self, **command: Any) -> Feedback:
        report = self._send(command=command).report
        agents = [
            a for brain in report.brains if brain.key == self.brain for a in brain.value.agents
        ]
        if len(agents) != 1:
            raise self.link.failure(f"has {len(agents)} agents, and should have one")
        [agent] = agents
        if agent.done or report.global_done:
            # The player has reset itself already, so this observation is of a new arena.
            timed_out = agent.timed_out or report.global_done
            return Feedback(None, None, agent.reward, not timed_out, timed_out)
        return Feedback(np.array(agent.observation, np.float32), None, agent.reward)

    def _send(self, **content: Any) -> Any:
        message = Message(header={"status": CONTINUE}, input=content)
        return self._parse(self.link.exchange(message.SerializeToString()))

    def _parse(self, call: bytes) -> Any:
        try:
            message = Message.FromString(call)
        except DecodeError:
            raise self.link.failure("sent a message that is not API-4") from None
        if message.header.status != CONTINUE:
            raise self.link.failure("closed the connection")
        return message.output
