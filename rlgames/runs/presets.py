"""Presets: a game's named recipes, with a section for each agent."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reward_schemes.files import read_toml
from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.games.protocols import HasPresets, HasVariants
from rlgames.runs.config import Table, validated
from rlgames.runs.registry import AGENTS, find_agent

GENERAL = Path(__file__).with_name("presets.toml")
FOR_EVERY_AGENT = ("default", "compare")


def read_presets(game: Game) -> dict[str, Table]:
    own = read_toml(game.presets) if isinstance(game, HasPresets) else {}
    return {**read_toml(GENERAL), **own}


def agents_of(game: Game) -> list[str]:
    """The built-in agents for which the game has settings, the default first."""
    presets = read_presets(game)
    tuned = [agent for agent in AGENTS if any(agent in preset for preset in presets.values())]
    default = presets["default"].get("agent")
    return list(
        dict.fromkeys([default if isinstance(default, str) else "dqn", "dqn", "ppo", *tuned])
    )


class Preset:
    """The preset that `given` names, in the variant that suits its game settings."""

    def __init__(self, game: Game, given: Mapping[str, Any]) -> None:
        self.presets, self.name = read_presets(game), str(given.get("preset", "default"))
        if self.name not in self.presets:
            raise UserError(unknown(f"{game.name} preset", self.name, self.presets))
        self.table, self.variants = self.presets[self.name], list[str]()
        if isinstance(game, HasVariants):
            self.variants = game.variants(validated(game.options, given))

    def agent(self, own_reward: bool = False) -> str:
        """It may name one, or one for each variant, and another for a reward of the user's own."""
        agent = (own_reward and self.table.get("agent_for_own_reward")) or self.table.get("agent")
        if isinstance(agent, dict):
            agent = next((agent[name] for name in (*self.variants, "other") if name in agent), None)
        return agent or "dqn"

    def stages(self, agent: str) -> Iterator[list[Table]]:
        """The layers for `agent`, in groups that are each written for their own budget.

        An agent takes the sections of those whose settings its own extend. One that has a network
        and is no DQN first borrows the DQN's budget, reward and network.
        """
        kind = find_agent(agent)
        family = [name for name in AGENTS if issubclass(kind.settings, AGENTS[name].settings)]
        has_recipe = self.name in FOR_EVERY_AGENT or any(name in self.table for name in family)
        if agent in AGENTS and not has_recipe:
            others = ", ".join(name for name in AGENTS if name in self.table)
            raise UserError(f"the preset {self.name} is for {others}, and not for {agent}")
        if kind.has_network and "dqn" not in family:
            learners = AGENTS["dqn"].settings.model_fields
            yield [
                {key: value for key, value in layer.items() if key not in learners}
                for layer in self._sections(["dqn"])
            ]
        yield self._sections(family)

    def _sections(self, agents: list[str]) -> list[Table]:
        chain = [self.table]
        while base := chain[0].get("extends"):
            chain.insert(0, self.presets[base])
        if not any(agent in preset for preset in chain for agent in agents):
            chain = [read_toml(GENERAL)["default"]]
        layers = []
        for preset in chain:
            for agent in agents:
                section = dict(preset.get(agent, {}))
                variants = section.pop("variants", {})
                layers += [section, *(variants.get(name, {}) for name in self.variants)]
        return layers
