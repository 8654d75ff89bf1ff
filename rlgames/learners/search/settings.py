"""The hybrid's settings: the DQN's, and those of search."""

from typing import Literal

from rlgames.core.schedule import Schedule
from rlgames.core.settings import setting
from rlgames.learners.settings import DqnSettings

MOST_SIMULATIONS = 1000


class HybridSettings(DqnSettings):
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
    search_share: Schedule = setting(0.5, "Share of training moves that search makes.")
    search_buffer: int = setting(50_000, "Searched moves kept for the policy network.", gt=0)
    ddqn_advice: float = setting(0, "Share of the DDQN's choice in its policy target.", ge=0, le=1)
    anchor: Literal["td-target", "policy-mean"] = setting(
        "td-target", "Its value target: the DDQN's TD target, or its mean Q under the policy."
    )
    value_weight: float = setting(1, "Weight of its value loss beside its policy loss.", gt=0)
    search_update_every: int = setting(64, "Steps between its updates.", ge=1)
