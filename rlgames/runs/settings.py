"""The settings that every run has, whatever its game and agent."""

from typing import Any, Literal, Self

from pydantic import model_validator

from rlgames.core.schedule import Period
from rlgames.core.settings import Settings, Widths, setting

BUDGETS = ("steps", "episodes", "minutes")
LARGEST_SEED = 2**32 - 1
MOST_EPISODES = 1_000_000


class RunSettings(Settings):
    seed: int = setting(0, "Seed of all that is random in training.", ge=0, le=LARGEST_SEED)
    steps: int | None = setting(
        None, "Budget in decisions, over all environments.", "resumable", gt=0
    )
    episodes: int | None = setting(None, "Budget in episodes.", "resumable", gt=0)
    minutes: float | None = setting(None, "Budget in minutes.", "resumable", gt=0)
    until: float | None = setting(
        None, "End early at this score, once fresh episodes have confirmed it.", "resumable"
    )
    envs: int = setting(64, "Games played at once.", ge=1, le=16_384)
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Where networks run.", "local", "resumable"
    )
    threads: int = setting(
        0, "CPU threads; 0 is one for each core.", "local", "resumable", ge=0, le=256
    )
    start_from: str | None = setting(
        None, "A saved player whose weights training starts from.", "local"
    )
    log_every: Period = setting(10_000, "Steps, or a share of the budget, between log rows.")
    validate_every: Period = setting(100_000, "The same, between validations.")
    validation_episodes: int = setting(200, "Episodes of a validation.", gt=0, le=MOST_EPISODES)
    validation_share: float = setting(
        0, "Most steps of all validations, as a share of training's; 0 is no limit.", ge=0
    )
    test_episodes: int | None = setting(
        None, "Episodes of the final test.", "resumable", gt=0, le=MOST_EPISODES
    )
    test_share: float = setting(
        0, "Else the most steps of that test, as a share of training's; 0 is no limit.", ge=0
    )
    select_by: Literal["score", "return"] = setting(
        "score", "The saved policy is the one that validates best in this."
    )
    sample: bool | None = setting(
        None, "Whether the policy draws its actions, in place of taking the likeliest."
    )
    checkpoint_seconds: float = setting(
        60, "Most seconds between checkpoints.", "local", "resumable", ge=0
    )
    tensorboard: bool = setting(False, "Also log to the run's tensorboard/.", "local", "resumable")
    snapshots: bool = setting(False, "Keep the policy of every validation, in snapshots/.")

    def spent(self, steps: Any, episodes: Any, seconds: Any) -> Any:
        """The share of the budget that these amounts come to. They may be columns of a log."""
        if self.steps:
            return steps / self.steps
        return episodes / self.episodes if self.episodes else seconds / 60 / (self.minutes or 1)

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if sum(getattr(self, budget) is not None for budget in BUDGETS) != 1:
            raise ValueError(f"give one budget of {', '.join(BUDGETS)}")
        return self


class DefaultArchitecture(Settings):
    """Of a game that has no network of its own."""

    trunk: Widths = setting([128], "Widths of the shared layers.")
    stream: Widths = setting([128], "Widths of each stream's own layers.")
    layer_norm: bool = setting(True, "Layer norm in the first shared layer.")
