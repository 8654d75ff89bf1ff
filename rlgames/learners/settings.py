"""The DQN's settings."""

from typing import ClassVar, Self

from pydantic import model_validator

from rlgames.core.schedule import Schedule
from rlgames.core.settings import Settings, setting


class DqnSettings(Settings):
    # What a run announces as on or off.
    switches: ClassVar = ("double", "dueling", "prioritized", "noisy", "quantiles", "dense_labels")

    double: bool = setting(False, "The online network picks the next action.", "option")
    dueling: bool = setting(False, "Separate streams for value and advantage.", "option", "shape")
    prioritized: bool = setting(False, "Replay surprising steps more often.", "option")
    noisy: bool = setting(False, "Explore by learned noise in the streams' layers.", "shape")
    quantiles: int = setting(
        0, "Quantiles of the return to learn; 0 is its mean.", "shape", ge=0, le=200
    )
    n_step: int = setting(1, "Rewards summed before bootstrapping.", ge=1, le=100)
    history: int = setting(1, "Observations that the network sees.", "shape", ge=1, le=32)
    batch_norm: bool = setting(
        False, "Batch norm after each hidden dense layer's activation.", "shape"
    )

    gamma: Schedule = setting(0.99, "Discount for each unit of the game's time.")
    epsilon: Schedule = setting(0.05, "Share of moves that explore.")
    explore_idle: float = setting(0, "Share of exploring moves that take action 0.", ge=0, le=1)
    learning_rate: Schedule = setting(5e-4, "Adam's step size.")
    muon: float = setting(0, "Muon's step for matrices, in learning rates; 0 is off.", ge=0)
    tau: Schedule = setting(0.01, "Weight of the online network in a soft target update.")
    target_every: int = setting(0, "Steps between hard target copies; 0 updates softly.", ge=0)
    play_target: bool = setting(False, "Validate and save the target network, which is steadier.")

    replay_size: int = setting(100_000, "Frames that replay holds.", gt=0)
    batch_size: int = setting(64, "Samples in an update.", ge=2, le=16_384)
    update_every: int = setting(4, "Steps between updates.", ge=1)
    warmup: int = setting(1000, "Steps before the first update.", ge=0)
    alpha: float = setting(0.6, "Exponent of priorities; 0 is uniform.", ge=0, le=1)
    beta: Schedule = setting(0.4, "Exponent of importance weights.")

    clip_reward: bool = setting(False, "Hold each reward within ±1.")
    clip_error: bool = setting(False, "Hold the TD error's gradient within ±1 (Huber loss).")
    clip_gradient_norm: float = setting(0, "Largest gradient norm; 0 is no limit.", ge=0)
    clip_gradient_value: float = setting(0, "Largest gradient entry; 0 is no limit.", ge=0)
    scale_rewards: bool = setting(False, "Divide rewards by the typical size of a return.")

    dense_labels: bool = setting(
        False, "Also learn which actions are safe, from hidden state.", "shape"
    )
    exact_odds: bool = setting(False, "Dense labels are a solver's exact chances of safety.")
    dense_rewards: bool = setting(False, "Dense labels also give each action's reward.")
    caution: float = setting(2, "With dense labels, the weight of log safety in Q.", ge=0)
    bfloat16: bool = setting(False, "Update in bfloat16, where the processor has it.", "resumable")
    compiled: bool = setting(True, "Use the compiled update where it covers the network.")

    @model_validator(mode="after")
    def _dense_rewards_are_values(self) -> Self:
        looks_ahead = self.gamma.start or self.gamma.end
        if self.dense_labels and self.dense_rewards and (looks_ahead or self.scale_rewards):
            raise ValueError("dense_rewards needs gamma=0 and scale_rewards=false")
        return self
