"""Gym: any Gymnasium environment, as a game."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reward_schemes import Catalog
from rlgames.core.game import Game
from rlgames.core.metrics import RETURN, Metric, total
from rlgames.core.settings import Settings
from rlgames.games.gym import arguments, making
from rlgames.games.gym.events import CATALOG
from rlgames.games.gym.options import Architecture, Options
from rlgames.games.gym.survey import survey_of

if TYPE_CHECKING:
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec


class Gym(Game):
    name = "gym"
    title = "Gym"
    summary = "Any Gymnasium environment with discrete actions, named by --env."
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = Path(__file__).with_name("presets.toml")

    def bring(self, key: str, value: Any) -> Any:
        return making.brought(value) if key == "env" else arguments.brought(value)

    def catalog(self, options: Options) -> Catalog:
        if options.env is None:
            return CATALOG
        found = survey_of(options)
        named = dict.fromkeys(options.events or (), "In info, though not under random play.")
        events = {**found.events, **{k: v for k, v in named.items() if k not in found.events}}
        return replace(CATALOG, events=events, plausible=found.in_source)

    def reporting(self, options: Options, events: Iterable[str], checked: bool = False) -> Options:
        catalog = self.catalog(options)
        if not checked:
            catalog.require_event(options.score)
        unseen = {*events, options.score} - {*catalog.events}
        named = tuple(sorted({*unseen, *(options.events or ())}))
        return options.model_copy(update={"events": named or None})

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        has_cap = options.env and survey_of(options).cap(options)
        capped = [Metric("capped", total("capped"), "rate")] * bool(has_cap)
        return Metric("score", total(options.score)), RETURN, *capped

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.gym.simulator import GymSimulator

        return GymSimulator(options, survey_of(options), self.catalog(options))

    def variant(self, options: Options) -> str | None:
        if options.env is None:
            return None
        return "unity" if survey_of(options).maker.is_unity else survey_of(options).layout.kind

    def evaluation_episodes(self, options: Options) -> int:
        return 20 if survey_of(options).maker.is_unity else 200

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.gym.network import default_network

        found = survey_of(options)
        return default_network(found.layout, found.action_count, architecture, spec)

    def view(self, options: Options) -> View:
        from rlgames.games.gym.view import GymView

        return GymView(survey_of(options), options.score)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.gym.controls import GymControls

        return GymControls(survey_of(options))


GAME = Gym()
