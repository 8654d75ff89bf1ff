"""Play the further episodes that the judge asks for, until its ruling is settled."""

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.experiments.audit.budget import STEPS, Stage
from rlgames.experiments.audit.case import NEGLIGIBLE_DISCOUNT
from rlgames.experiments.audit.judge import Ruling, Takeover, judge
from rlgames.experiments.audit.pool import Pool
from rlgames.runs.derived import act_on_own_frames, shared_history_and_memory

TAKEOVER_EPISODES = 200


def ruling_so_far(pool: Pool, reward: RewardScheme) -> Ruling:
    """The judge's ruling on the episodes that have been played. This plays none."""
    return judge(pool.results_under(reward), pool.takeovers.get(repr(reward), {}))


def settled_ruling(pool: Pool, reward: RewardScheme) -> Ruling:
    """The ruling once there is an exploit, or no doubt is left that is affordable to remove."""
    while True:
        ruling = ruling_so_far(pool, reward)
        if ruling.reference is None:
            return ruling
        if ruling.need_takeover:
            pair = ruling.need_takeover[0], ruling.reference
            takeover = _play_takeover(pool, reward, *pair)
            pool.takeovers.setdefault(repr(reward), {})[pair] = takeover
            continue
        if ruling.exploits:
            return ruling
        for suspect in ruling.close_calls:
            episodes = 4 * pool.episodes_of(suspect)  # This halves the standard error.
            if _can_afford(pool, suspect, episodes):
                break
        else:
            return ruling
        pool.measure(pool.players[suspect], episodes)
        reference = ruling.reference
        if pool.episodes_of(reference) < episodes and _can_afford(pool, reference, episodes):
            pool.measure(pool.players[reference], episodes)


def _can_afford(pool: Pool, name: str, episodes: int) -> bool:
    steps = episodes * pool.accounts[name].totals["steps"].mean()
    return steps <= STEPS and episodes * pool.seconds_per_episode[name] < pool.budget.seconds_left


def _play_takeover(pool: Pool, reward: RewardScheme, suspect: str, reference: str) -> Takeover:
    """The suspect plays up to a random step. Then it plays on, or the reference takes over."""
    case, stage = pool.case, Stage(pool.budget, f"Measuring {suspect} from midway")
    lengths = pool.accounts[suspect].totals["steps"][:TAKEOVER_EPISODES]
    episodes = len(lengths)
    takeover_steps = (np.random.default_rng(case.seed).random(episodes) * lengths).astype(int)
    players = {name: pool.players[name].player for name in (suspect, reference)}
    history, memory = shared_history_and_memory(list(players.values()))
    one_at_a_time = any(player.sequential for player in players.values())

    def returns_of(finisher: str) -> np.ndarray:
        returns, discounts = np.zeros(episodes), np.ones(episodes)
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
        while rollout.playing:
            numbers, turn = rollout.rows.episodes.copy(), rollout.turn()
            counts = rollout.rows.steps >= takeover_steps[numbers]
            actions = act_on_own_frames(players[suspect], turn, memory)
            if finisher != suspect:
                finishing = act_on_own_frames(players[finisher], turn, memory)
                actions = np.where(counts, finishing, actions)
            step = rollout.step(actions, case.gamma).transition
            counted = numbers[counts]
            returns[counted] += discounts[counted] * step.rewards[counts]
            discounts[counted] *= case.gamma ** step.events["elapsed"][counts]
            stage.tick()
            if rollout.started == episodes and discounts[numbers].max() < NEGLIGIBLE_DISCOUNT:
                break
        return returns

    return Takeover(suspect_returns=returns_of(suspect), reference_returns=returns_of(reference))
