"""The settings of the game, and of its network."""

import re
from typing import Any, Self

from pydantic import field_validator, model_validator

from rlgames.core.outside import Code
from rlgames.core.settings import Settings, Widths, setting

MOST_STEPS = 3000  # in an episode, where the environment sets no limit


class Options(Settings):
    env: Any = setting(
        None,
        "A Gymnasium id, MODULE:ID, your FILE.py:NAME, or an ML-Agents build.",
        "option",
        "code",
    )
    env_arg: dict[str, Any] | None = setting(
        None, "An argument of the environment. Repeatable.", "option", "code"
    )
    score: str = setting("reward", "The event whose sum is an episode's score.", "option")
    max_steps: int | None = setting(
        None,
        f"Steps at which an episode is capped; {MOST_STEPS:,} if the environment has no limit.",
        "option",
        gt=0,
    )
    events: tuple[str, ...] | None = setting(
        None, "Numbers in info that random play does not reach.", "personal", "resumable"
    )
    processes: int = setting(
        0,
        "Processes that step the environments; 0 is all cores if they are slow, else one.",
        "local",
        "resumable",
        ge=0,
        le=256,
    )

    @field_validator("env")
    @classmethod
    def _is_a_name(cls, env: Any) -> Any:
        if not isinstance(env, str | None):
            raise ValueError("it should be an id, or name a class or function")
        return env

    @field_validator("events", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, events: Any) -> Any:
        return events.split(",") if isinstance(events, str) else events

    @model_validator(mode="after")
    def _files_name_nothing_to_run(self) -> Self:
        """An environment may import or run whatever an argument names, so a file gives only words.

        Ours start any program that they are given, even by a bare word.
        """
        harmless = "" if str(self.env).startswith("rlgames/") else r"[\w +-]*"
        for key, value in (self.env_arg or {}).items():
            if not all(re.fullmatch(harmless, text) for text in _texts(value)):
                raise ValueError(
                    f"its env_arg {key} is {value}, and no file may bring code or paths; "
                    f"give it again with --env-arg {key}=VALUE, or with env_arg= in Python"
                )
        return self


def _texts(value: Any) -> list[str]:
    """All the text in an argument that the user has not just given."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str) and not isinstance(value, Code) else []


class Architecture(Settings):
    trunk: Widths = setting([128], "Widths of the shared layers.")
    stream: Widths = setting([128], "Widths of each stream's own layers.")
    layer_norm: bool = setting(True, "Layer norm in the first shared layer.")
    channels: int = setting(16, "Of the first convolution over an image.", ge=1, le=256)
