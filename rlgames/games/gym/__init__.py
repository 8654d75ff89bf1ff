"""Gym: any Gymnasium environment, as a game."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reward_schemes import Catalog, RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.metrics import RETURN, Metric, total
from rlgames.core.settings import Settings
from rlgames.games.gym import arguments, making
from rlgames.games.gym.events import CATALOG
from rlgames.games.gym.options import Architecture, Options

if TYPE_CHECKING:
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.games.gym.environment import Environment
    from rlgames.nn.networks import Network, NetworkSpec

STEPS_FOR_A_COPY, EPISODES_FOR_A_COPY = 5000, 10  # of the budget, so that each plays whole episodes
EVALUATION_SIZES, EVALUATION_SECONDS = (200, 100, 50, 20, 10), 60  # for each player
UNITY_EPISODES = 20


class Gym(Game):
    name = "gym"
    title = "Gym"
    summary = "Any Gymnasium environment, named by --env."
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = Path(__file__).with_name("presets.toml")

    def bring(self, key: str, value: Any) -> Any:
        return making.brought(value) if key == "env" else arguments.brought(value)

    def catalog(self, options: Options) -> Catalog:
        if options.env is None:
            return CATALOG
        probe, declared = _environment(options).probe, options.events or ()
        events, unseen = dict(probe.events), []
        for name in options.needed_events:
            if ":" in name:
                events[name] = f"The change in {name}, so that its sum is that value."
            elif name not in events:
                events[name] = "In info, though not under random play."
                unseen.append(name)
        objection = partial(probe.objection, declared=declared)
        gauges = {name: events[name] for name in options.gauges}
        return replace(
            CATALOG, events=events, gauges=gauges, objection=objection, unseen=tuple(unseen)
        )

    def reporting(self, options: Options, reward: RewardScheme) -> Options:
        return options.needing(reward)

    def check(self, options: Options) -> None:
        from rlgames.games.gym import doubts

        environment = _environment(options)
        self.catalog(options).require_event(options.score)
        doubts.require_plain_score(options, environment.probe)
        layout = environment.description.named_by(options).layout
        doubts.require_room_in_float32(environment.name, layout, environment.probe)

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        score = Metric("score", total(options.score_event), minimize=bool(options.minimize))
        if options.env and _environment(options).cap(options):
            return score, RETURN, Metric("capped", total("capped"), "rate")
        return score, RETURN

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.gym.simulator import GymSimulator

        return GymSimulator(options, _environment(options), self.catalog(options))

    def variants(self, options: Options) -> list[str]:
        """The kind of its actions, and then that of its observations."""
        if options.env is None:
            return []
        environment = _environment(options)
        description = environment.description
        observations = "unity" if environment.maker.is_unity else description.layout.kind
        return [description.actions.kind, observations]

    def suited(self, options: Options, preset: Mapping[str, Any]) -> dict[str, Any]:
        """Fewer copies for a small budget, and one where copies cannot be trusted."""
        envs = most = preset["envs"]
        if steps := preset.get("steps"):
            envs = min(envs, steps // STEPS_FOR_A_COPY)
        if episodes := preset.get("episodes"):
            envs = min(envs, episodes // EPISODES_FOR_A_COPY)
        if envs < 1 or (options.env and _environment(options).probe.obstacle):
            envs = 1
        if "rollout_steps" in preset:  # PPO's rollouts keep their size
            return {"envs": envs, "rollout_steps": preset["rollout_steps"] * most // envs}
        return {"envs": envs}

    def subject(self, settings: Mapping[str, Any]) -> str:
        return settings.get("env") or self.title

    def evaluation_episodes(self, options: Options) -> int:
        """The most that random play would get through in about a minute."""
        environment = _environment(options)
        if environment.maker.is_unity:
            return UNITY_EPISODES
        limits = environment.cap(options), environment.description.time_limit
        seconds = environment.probe.episode_seconds(min(filter(None, limits)))
        return next(
            (n for n in EVALUATION_SIZES if n * seconds <= EVALUATION_SECONDS), EVALUATION_SIZES[-1]
        )

    def most_processes(self, options: Options) -> int | None:
        return 1 if _environment(options).ban_on_copies else None

    def findings(self, options: Options) -> dict[str, Any]:
        environment = _environment(options)
        probe, layout = environment.probe, environment.description.layout
        return {
            "observation_space": " ".join(str(layout.source).split())[:200],
            "actions": environment.description.actions.count,
            "time_limit": environment.description.time_limit,
            "events": list(probe.events),
            "repeats": probe.opening is not None,
            "one_copy_because": probe.obstacle and probe.obstacle.value,
            "global_generators": probe.global_generators,
        }

    def ingredients(self, options: Options) -> list[Any]:
        """An id stands for whatever is registered under it now, and a data file shows in play."""
        environment = _environment(options)
        source, probe = environment.maker.source, environment.probe
        spec = source.spec() if isinstance(source, making.Registered) else None
        files = arguments.files_named(environment.maker.arguments)
        return [spec, files, environment.description.classes, probe.opening, probe.data]

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.gym.network import default_network

        description = _environment(options).description
        return default_network(description.layout, description.actions.count, architecture, spec)

    def view(self, options: Options) -> View:
        from rlgames.games.gym.view import GymView

        return GymView(_environment(options).description.named_by(options), options.score)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.gym.controls import GymControls

        description = _environment(options).description
        if (kind := description.actions.kind) != "numbered":
            raise UserError(
                f"keys cannot give {kind} actions; name a player to watch, such as random"
            )
        return GymControls(description)


def _environment(options: Options) -> Environment:
    from rlgames.games.gym.environment import environment_of  # which brings numba

    return environment_of(options)


GAME = Gym()
