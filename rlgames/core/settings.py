"""The base of every group of settings."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

LARGEST_NUMBER = 1e15  # far beyond any use, and far from overflow

# Layer widths. A bare number is one layer.
Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...],
    BeforeValidator(lambda widths: [widths] if isinstance(widths, int) else widths),
    Field(max_length=16),
]


def setting(
    default: Any,
    description: str,
    *marks: str,
    metavar: str = "",
    opposite: str = "",
    **limits: Any,
) -> Any:
    """A documented field, with any of these marks:

    option     It has a command-line option of its own.
    personal   Saved players keep their own values when compared, as befits a reaction time.
    training   It alters the games of training alone; see `Simulator.for_training`.
    shape      Saved weights have their meaning only under the same value.
    play       It is an agent's setting that may change after training.
    local      It concerns this machine, so no policy file carries it.
    resumable  It may change when a run is resumed.
    explores   It is a schedule of exploration, which a trained agent begins at its end.
    warmup     It is steps to wait; a preset's shrink in proportion to a smaller budget.
    code       It may name the user's own code, which only the user may bring: no file does.
    score      It defines the score, so set-ups that differ in it cannot be ranked.

    In `--help`, `metavar` stands for an option's value, and `opposite` turns a switch off.
    """
    extra: dict[str, Any] = {"marks": [*marks], "metavar": metavar, "opposite": opposite}
    return Field(default, description=description, json_schema_extra=extra, **limits)


class Settings(BaseModel):
    """Saved runs lack the settings that came after them, so a new default must change nothing."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _is_a_usable_number(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError("it is not a switch")
        if isinstance(value, int | float) and abs(value) > LARGEST_NUMBER:
            raise ValueError("it is too large")
        return value

    @classmethod
    def marked(cls, mark: str) -> list[str]:
        extras: dict[str, Any] = {
            name: field.json_schema_extra or {} for name, field in cls.model_fields.items()
        }
        return [name for name, extra in extras.items() if mark in extra.get("marks", ())]
