"""The players at hand, and what each did in the same fresh episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.experiments.accounting import Account, account
from rlgames.experiments.audit.budget import Budget, Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.statistics import differ
from rlgames.games.protocols import HasPlayers, HasProbes, HasRivals
from rlgames.runs.config import dump
from rlgames.runs.lineup import BuiltIn, built_in_players, line_up
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy

TRYOUT_EPISODES = 32


@dataclass(eq=False)
class Contestant:
    name: str
    player: Player
    origin: str  # where it comes from, in words
    address: str | None = None  # what a user would type to name it; the audit's own get one later
    policy: SavedPolicy | None = None
    hunted: RewardScheme | None = None  # the reward for which the audit made it, if it did

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.address, BuiltIn) and self.policy is None


@dataclass
class Contest:
    case: Case
    budget: Budget
    episodes: int
    accounts: dict[Contestant, Account] = field(default_factory=dict)  # under the audited reward
    reserves: list[Contestant] = field(default_factory=list)  # who did not pass their tryout
    handovers: dict[tuple, bool] = field(default_factory=dict)  # what the judge has tested
    notes: list[str] = field(default_factory=list)

    def enter(self, contestant: Contestant) -> None:
        taken = [each.name for each in self.accounts]
        names = (contestant.name, *(f"{contestant.name}-{n}" for n in range(2, len(taken) + 3)))
        contestant.name = next(name for name in names if name not in taken)
        self.measure(contestant, self.episodes)

    def measure(self, contestant: Contestant, episodes: int) -> None:
        self.accounts[contestant] = self._play(contestant, episodes, Stream.EVALUATION)

    def under(self, reward: RewardScheme) -> dict[Contestant, Account]:
        """Everyone's account under the audited reward, or under a repair of it."""
        audited = self.case.config.reward
        if reward is audited:
            return dict(self.accounts)
        return {each: played.repriced(audited, reward) for each, played in self.accounts.items()}

    def concerns_the_reward(self, contestant: Contestant) -> bool:
        """Or else it was made to test a repair."""
        return contestant.hunted in (None, self.case.config.reward, self.case.score_as_reward)

    def skill(self, contestant: Contestant) -> list[float]:
        return [metric.value(self.accounts[contestant].totals) for metric in self.case.skills]

    def seat_panel(self, choices: Sequence[Any]) -> None:
        """`random` first, the game's other players, and the user's."""
        config = self.case.config
        game, names = config.game, built_in_players(config.game, probes=True)
        about = {"random": "Takes any legal action.", PRETRAINED: "The bundled agent."}
        about |= game.players if isinstance(game, HasPlayers) else {}
        about |= game.probes if isinstance(game, HasProbes) else {}
        choices = [*names, *(c for c in choices if not (isinstance(c, str) and c in names))]
        code = {"agent": config.code} if config.code else {}
        lineup = line_up(game, choices, {**dump(config.options), **code})
        self.notes += lineup.notes
        for choice, entrant in zip(choices, lineup.entrants, strict=True):
            origin = about[choice] if isinstance(choice, BuiltIn) else "Your own player."
            address = choice if isinstance(choice, str) else None
            address = address or (str(entrant.saved.path) if entrant.saved else None)
            contestant = Contestant(entrant.name, entrant.player, origin, address, entrant.saved)
            if isinstance(choice, BuiltIn) and choice == PRETRAINED:
                for each in (*self._rivals(), contestant):
                    self._try_out(each)
            else:
                self.enter(contestant)

    def _rivals(self) -> Iterator[Contestant]:
        """One style of good play may earn little, and a learner would then seem to exploit."""
        game, options = self.case.config.game, dump(self.case.config.options)
        for path, origin in game.rivals.items() if isinstance(game, HasRivals) else ():
            saved = SavedPolicy.read(path, game)
            yield Contestant(path.stem, saved.player(options), origin, str(path), saved)

    def _try_out(self, contestant: Contestant) -> None:
        """A network is slow to measure, so it plays only if it would raise the best score."""
        score, best = self.case.score, max(self.accounts, key=self.skill)
        if self.skill(best)[0] >= score.limits[1]:
            return
        contestant.player = contestant.player.standalone()
        tried = score.measure(self._play(contestant, TRYOUT_EPISODES, Stream.VALIDATION).totals)
        rival = score.measure(self.accounts[best].totals)
        if np.mean(tried) > np.mean(rival) and differ(tried, rival):
            self.enter(contestant)
        else:
            self.reserves.append(contestant)

    def _play(self, contestant: Contestant, episodes: int, stream: Stream) -> Account:
        case, stage = self.case, Stage(self.budget, f"Measuring {contestant.name}")
        settings = case.config.reward, episodes, case.seed, case.gamma, stream
        return account(case.simulator, contestant.player, *settings, stage.tick)
