"""What a user may say of a checkpoint, in place of having it worked out."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from rlgames.core.settings import Settings, setting

AUTO = "auto"
# The commonest first. A number after leaky_relu is its slope, which is otherwise torch's 0.01.
ACTIVATIONS = (
    *("relu", "leaky_relu", "tanh", "elu", "selu", "leaky_relu:0.1", "leaky_relu:0.2"),
    *("gelu", "silu", "sigmoid"),
)
RARE_ACTIVATIONS = ("mish", "relu6", "softplus", "none")

Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class Reading(Settings):
    """The settings that say how to read a PyTorch checkpoint."""

    weights_key: Name = setting(AUTO, "Which of a PyTorch checkpoint's networks plays.", "play")
    wiring: Name = setting(
        AUTO, "Its layers in order, as fc1-fc2-fc3; if dueling, as fc-adv+fc-value.", "play"
    )
    activation: str = setting(AUTO, "Its activation, as tanh or leaky_relu:0.2.", "play")
    norm_side: Literal["auto", "before", "after"] = setting(
        AUTO, "Whether its batch or layer norms come before or after the activation.", "play"
    )
    frame_order: Literal["auto", "oldest", "newest", "interleaved"] = setting(
        AUTO, "Which of its stacked observations comes first.", "play"
    )
    distribution: Literal["auto", "categorical", "quantiles"] = setting(
        AUTO, "What its outputs are, if it has many for each action.", "play"
    )

    @field_validator("activation")
    @classmethod
    def _is_known(cls, activation: str) -> str:
        names = [name for name in (*ACTIVATIONS, *RARE_ACTIVATIONS) if ":" not in name]
        slope = activation.removeprefix("leaky_relu:0.")
        if activation not in (AUTO, *names) and (slope == activation or not slope.isdecimal()):
            raise ValueError(f"choose from {', '.join(names)}, or give a slope as leaky_relu:0.2")
        return activation
