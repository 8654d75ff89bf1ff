"""The settings of the game, and of its network."""

from typing import Any, Self

from pydantic import PrivateAttr, field_validator, model_validator

from reward_schemes import RewardScheme
from rlgames.core.settings import Settings, Widths, setting
from rlgames.games.gym.arguments import require_given_again
from rlgames.games.gym.reductions import split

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
    score: str = setting(
        "reward",
        "What ranks players: an event's sum, or its last:, mean:, max: or min: in an episode.",
        "option",
        "score",
        metavar="[HOW:]EVENT",
    )
    minimize: bool | None = setting(
        None, "Whether a lower score is better.", "option", "score", opposite="--maximize"
    )
    max_steps: int | None = setting(
        None,
        f"Steps at which an episode is capped; {MOST_STEPS:,} if the environment has no limit.",
        "option",
        gt=0,
    )
    events: tuple[str, ...] | None = setting(
        None,
        "Events that look like typos of those that random play reaches.",
        "personal",
        "resumable",
    )
    action_names: tuple[str, ...] | None = setting(
        None,
        "What windows and videos call the actions.",
        "option",
        "personal",
        "resumable",
        metavar="A,B,...",
    )
    observation_names: tuple[str, ...] | None = setting(
        None,
        "What they call the entries of an observation.",
        "option",
        "personal",
        "resumable",
        metavar="A,B,...",
    )
    one_copy: bool | None = setting(
        None, "Never open a second copy of the environment.", "personal", "resumable"
    )
    processes: int = setting(
        0,
        "Processes that step the environments; 0 is all cores if they are slow, else one.",
        "local",
        "resumable",
        ge=0,
        le=256,
    )

    # What the reward weighs. These follow from the reward, so they are no settings.
    _weighed: tuple[str, ...] = PrivateAttr(())
    _gauges: tuple[str, ...] = PrivateAttr(())

    def needing(self, reward: RewardScheme) -> Self:
        """These options, for a simulator that reports what `reward` weighs, however rare it is."""
        options = self.model_copy()
        options._gauges = tuple(sorted({*self._gauges, *reward.game_gauges}))
        options._weighed = tuple(sorted({*self._weighed, *reward.game_events, *options._gauges}))
        return options

    @property
    def gauges(self) -> tuple[str, ...]:
        """The events that a potential weighs."""
        return self._gauges

    @property
    def score_event(self) -> str:
        """The event whose sum over an episode is the score."""
        return self.score.removeprefix("sum:")

    @property
    def needed_events(self) -> list[str]:
        """Those that the user has named. With `last:profit` comes `profit`."""
        named = [*(self.events or ()), *self._weighed, self.score_event]
        return list(dict.fromkeys(each for name in named for each in (split(name)[1], name)))

    @field_validator("env")
    @classmethod
    def _is_a_name(cls, env: Any) -> Any:
        if not isinstance(env, str | None):
            raise ValueError("it should be an id, or name a class or function")
        return env

    @field_validator("events", "action_names", "observation_names", mode="before")
    @classmethod
    def _commas_make_a_list(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _has_no_argument_from_a_file_that_could_run(self) -> Self:
        require_given_again(self.env_arg or {})
        return self


class Architecture(Settings):
    trunk: Widths = setting([128], "Widths of the shared layers.")
    stream: Widths = setting([128], "Widths of each stream's own layers.")
    layer_norm: bool = setting(True, "Layer norm in the first shared layer.")
    channels: int = setting(
        16, "Of an image's first convolution; 0 reads it as a vector.", ge=0, le=256
    )
