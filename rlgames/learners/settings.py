"""The learners' settings. They are apart from the learners, so that `--help` needs no torch."""

from typing import Literal, Self

from pydantic import model_validator

from rlgames.core.schedule import Schedule
from rlgames.core.settings import Settings, Widths, setting

MOST_SIMULATIONS = 1000
COMPILED = "Run the network in ONNX Runtime where it can; false runs it in torch."


def describe_switches(settings: Settings, *names: str) -> str:
    """A line such as "On: double. Off: dueling, noisy." """
    on = [name for name in names if getattr(settings, name)]
    off = [name for name in names if name not in on]
    groups = {"On": on, "Off": off}
    return " ".join(f"{state}: {', '.join(each)}." for state, each in groups.items() if each)


class DqnSettings(Settings):
    """The settings of the agent `dqn`."""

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
    epsilon: Schedule = setting(0.05, "Share of moves that explore.", "explores")
    explore_idle: float = setting(0, "Share of exploring moves that take action 0.", ge=0, le=1)
    roam_after: int = setting(
        0,
        "Steps of unvarying reward, after which it repeats random moves; 0 is never.",
        "warmup",
        ge=0,
    )
    learning_rate: Schedule = setting(5e-4, "Adam's step size.")
    muon: float = setting(0, "Muon's step for matrices, in learning rates; 0 is off.", ge=0)
    tau: Schedule = setting(0.01, "Weight of the online network in a soft target update.")
    target_every: int = setting(0, "Steps between hard target copies; 0 updates softly.", ge=0)
    play_target: bool = setting(False, "Validate and save the target network, which is steadier.")

    replay_size: int = setting(100_000, "Frames that replay holds.", gt=0)
    replay_gigabytes: float = setting(0, "Most memory for its frames; 0 is no limit.", ge=0)
    batch_size: int = setting(64, "Samples in an update.", ge=2, le=16_384)
    update_every: int = setting(4, "Steps between updates.", ge=1)
    warmup: int = setting(1000, "Steps before the first update.", "warmup", ge=0)
    alpha: float = setting(0.6, "Exponent of priorities; 0 is uniform.", ge=0, le=1)
    beta: Schedule = setting(0.4, "Exponent of importance weights.")

    clip_reward: bool = setting(False, "Hold each reward within ±1.")
    clip_error: bool = setting(False, "Hold the TD error's gradient within ±1 (Huber loss).")
    clip_gradient_norm: float = setting(0, "Largest gradient norm; 0 is no limit.", ge=0)
    clip_gradient_value: float = setting(0, "Largest gradient entry; 0 is no limit.", ge=0)
    scale_rewards: bool = setting(False, "Divide rewards by the typical size of a return.")

    bfloat16: bool = setting(False, "Train in bfloat16, where the processor has it.", "resumable")
    compiled: bool = setting(True, COMPILED, "resumable")


class LabelledSettings(DqnSettings):
    """The settings of the agent `labelled`."""

    exact_odds: bool = setting(False, "The labels are a solver's exact chances of safety.")
    dense_rewards: bool = setting(False, "The labels also give each action's reward.")
    caution: float = setting(2, "The weight of log safety beside an action's value.", ge=0)

    @model_validator(mode="after")
    def _dense_rewards_are_values(self) -> Self:
        if self.dense_rewards and (self.gamma.start or self.gamma.end or self.scale_rewards):
            raise ValueError("dense_rewards needs gamma=0 and scale_rewards=false")
        return self


class ImitationSettings(Settings):
    """The settings of the agent `imitation`."""

    batch_size: int = setting(
        4096, "Actions judged in an update, over all its positions.", ge=2, le=1_000_000
    )
    update_every: int = setting(16, "Steps between updates.", ge=1)
    learning_rate: Schedule = setting(1e-3, "Adam's step size.")
    muon: float = setting(0, "Muon's step for matrices, in learning rates; 0 is off.", ge=0)
    bfloat16: bool = setting(False, "Train in bfloat16, where the processor has it.", "resumable")


class HybridSettings(DqnSettings):
    """The settings of the agent `mcts-ddqn`."""

    history: int = setting(1, "Search works on single observations.", "shape", ge=1, le=1)
    search: Literal["gumbel", "puct"] = setting("gumbel", "The kind of tree search.", "play")
    simulations: int = setting(
        16,
        "Search budget for each move in play, up to 1,000; 0 is the network alone.",
        "option",
        "play",
        ge=0,
        le=MOST_SIMULATIONS,
    )
    training_simulations: int = setting(16, "Search budget in training.", ge=1, le=MOST_SIMULATIONS)
    root_actions: int = setting(16, "Gumbel: most actions tried at the root.", "play", ge=1, le=64)
    exploration: float = setting(1.5, "PUCT: weight of the prior.", "play", ge=0)
    noise_alpha: float = setting(0.3, "PUCT: concentration of the root's Dirichlet noise.", gt=0)
    noise_share: float = setting(0.25, "PUCT: weight of that noise.", ge=0, le=1)
    temperature: Schedule = setting(1.0, "PUCT: moves are drawn by visits ^ (1 / temperature).")
    search_share: Schedule = setting(0.5, "Share of training moves that search makes.", "explores")
    search_buffer: int = setting(50_000, "Searched moves kept for the policy network.", gt=0)
    ddqn_advice: float = setting(0, "Share of the DDQN's choice in its policy target.", ge=0, le=1)
    anchor: Literal["td-target", "policy-mean"] = setting(
        "td-target", "Its value target: the DDQN's TD target, or its mean Q under the policy."
    )
    value_weight: float = setting(1, "Weight of its value loss beside its policy loss.", gt=0)
    search_update_every: int = setting(64, "Steps between its updates.", ge=1)


class PpoSettings(Settings):
    """The settings of the agent `ppo`."""

    history: int = setting(1, "Observations that the network sees.", "shape", ge=1, le=32)
    gamma: Schedule = setting(0.99, "Discount for each unit of the game's time.")
    gae_lambda: float = setting(0.95, "Trust in later rewards over the critic.", ge=0, le=1)
    rollout_steps: int = setting(32, "Steps of each game between updates.", ge=1, le=100_000)
    epochs: int = setting(4, "Passes over each rollout.", ge=1, le=100)
    batch_size: int = setting(256, "Samples in a gradient step.", ge=2, le=16_384)
    learning_rate: Schedule = setting(3e-4, "Adam's step size.")
    muon: float = setting(0, "Muon's step for matrices, in learning rates; 0 is off.", ge=0)
    clip_range: float = setting(0.2, "How far a probability's ratio may move from 1.", gt=0)
    entropy_bonus: Schedule = setting(0.01, "Weight of the policy's entropy.", "explores")
    value_weight: float = setting(0.5, "Weight of the value loss beside the policy's.", gt=0)
    clip_gradient_norm: float = setting(0.5, "Largest gradient norm; 0 is no limit.", ge=0)
    scale_rewards: bool = setting(True, "Divide rewards by the typical size of a return.")
    follow_observations: bool = setting(False, "Observations' statistics follow training.")
    bfloat16: bool = setting(False, "Train in bfloat16, where the processor has it.", "resumable")
    compiled: bool = setting(True, COMPILED, "resumable")


class SacSettings(Settings):
    """The settings of the agent `sac`."""

    history: int = setting(1, "Observations that the networks see.", "shape", ge=1, le=32)
    hidden: Widths = setting([128, 128], "Layers of the actor and of each critic.", "shape")
    gamma: Schedule = setting(0.99, "Discount for each unit of the game's time.")
    n_step: int = setting(1, "Rewards summed before bootstrapping.", ge=1, le=100)
    action_spread: Schedule = setting(
        0.15, "The noise that the policy should keep, where the bounds are ±1.", "explores"
    )
    entropy_weight: float = setting(0.01, "The first weight of entropy; it then adapts.", gt=0)
    drifting_noise: Schedule = setting(
        0, "Share of games whose noise drifts until paid.", "explores"
    )
    learning_rate: Schedule = setting(1e-3, "Adam's step size.")
    tau: float = setting(0.01, "Weight of the critics in a soft target update.", gt=0, le=1)

    replay_size: int = setting(1_000_000, "Frames that replay holds.", gt=0)
    replay_gigabytes: float = setting(0.4, "Most memory for its frames; 0 is no limit.", ge=0)
    batch_size: int = setting(128, "Samples in an update.", ge=2, le=16_384)
    update_every: int = setting(4, "Steps between updates of the critics.", ge=1)
    actor_every: int = setting(2, "Updates of the critics for each of the actor.", ge=1)
    warmup: int = setting(1000, "Steps before the first update.", "warmup", ge=0)
    compiled: bool = setting(True, COMPILED, "resumable")


class QTableSettings(Settings):
    """The settings of the agent `q-table`."""

    symmetry: bool = setting(False, "Turned and mirrored positions share a row.", "option", "shape")
    gamma: Schedule = setting(0.9, "Discount for each unit of the game's time.")
    epsilon: Schedule = setting(0.05, "Share of moves that explore.", "explores")
    learning_rate: Schedule = setting(0.05, "Alpha: how far a value moves toward its target.")
    memory_limit: float = setting(1, "Most gigabytes that the table may take.", "resumable", gt=0)
