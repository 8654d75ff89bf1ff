"""Play the further episodes that the judge asks for, until its ruling is settled."""

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.player import Turn
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.experiments.audit.budget import STEPS, Stage
from rlgames.experiments.audit.discounting import discounted_steps
from rlgames.experiments.audit.judge import Ruling, Takeover, judge
from rlgames.experiments.audit.population import Population
from rlgames.runs.derived import act_on_own_frames, shared_history_and_memory

TAKEOVER_EPISODES = 200


def ruling_so_far(population: Population, reward: RewardScheme) -> Ruling:
    """The judge's ruling on the episodes that have been played. This plays none."""
    return judge(population.results_under(reward), population.takeovers.get(repr(reward), {}))


def settled_ruling(population: Population, reward: RewardScheme) -> Ruling:
    """Play on until the judge names an exploit, has no doubt left, or asks for too much play."""
    while True:
        ruling = ruling_so_far(population, reward)
        if ruling.reference is None:
            return ruling
        if ruling.need_takeover:
            pair = ruling.need_takeover[0], ruling.reference
            takeover = _play_takeover(population, reward, *pair)
            population.takeovers.setdefault(repr(reward), {})[pair] = takeover
            continue
        if ruling.exploits:
            return ruling
        for suspect in ruling.close_calls:
            if _play_more(population, suspect, ruling.reference):
                break
        else:
            return ruling


def _play_more(population: Population, suspect: str, reference: str) -> bool:
    """Measure a close call again in more episodes, and return whether that was affordable."""
    episodes = 4 * population.episodes_of(suspect)  # This halves the standard error.

    def is_affordable(name: str) -> bool:
        steps = episodes * population.accounts[name].totals["steps"].mean()
        seconds = episodes * population.seconds_per_episode[name]
        return steps <= STEPS and seconds < population.budget.seconds_left

    if not is_affordable(suspect):
        return False
    population.measure(population.players[suspect], episodes)
    if population.episodes_of(reference) < episodes and is_affordable(reference):
        population.measure(population.players[reference], episodes)
    return True


def _play_takeover(
    population: Population, reward: RewardScheme, suspect: str, reference: str
) -> Takeover:
    """The suspect plays up to a random step. Then it plays on, or the reference takes over."""
    case, stage = population.case, Stage(population.budget, f"Measuring {suspect} from midway")
    lengths = population.accounts[suspect].totals["steps"][:TAKEOVER_EPISODES]
    episodes = len(lengths)
    takeover_steps = (np.random.default_rng(case.seed).random(episodes) * lengths).astype(int)
    players = {name: population.players[name].player for name in (suspect, reference)}
    history, memory = shared_history_and_memory(list(players.values()))
    one_at_a_time = any(player.sequential for player in players.values())

    def returns_of(finisher: str) -> np.ndarray:
        rollout = Rollout(
            case.simulator,
            reward,
            Stream.EVALUATION,
            case.seed,
            batch=1 if one_at_a_time else case.simulator.largest_batch,
            history=history,
            limit=episodes,
            memory=memory,
        )

        def act(numbers: np.ndarray, turn: Turn) -> np.ndarray:
            actions = act_on_own_frames(players[suspect], turn, memory)
            if finisher == suspect:
                return actions
            taken_over = rollout.rows.steps >= takeover_steps[numbers]
            return np.where(taken_over, act_on_own_frames(players[finisher], turn, memory), actions)

        returns = np.zeros(episodes)
        for step in discounted_steps(rollout, act, case.gamma, takeover_steps):
            returns[step.episodes] += step.discounts * step.transition.rewards
            stage.tick()
        return returns

    return Takeover(suspect_returns=returns_of(suspect), reference_returns=returns_of(reference))
