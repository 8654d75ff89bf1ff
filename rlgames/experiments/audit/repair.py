"""Try changes to the reward, the smallest first, until an agent trained on one does the task."""

from dataclasses import dataclass

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.sentences import listed
from rlgames.experiments.audit.diagnosis import amount, score_of, scores
from rlgames.experiments.audit.edits import Candidate, Failure, Wishes, candidates
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.judge import HARDLY_LEARNED, Ruling
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.search import ExploitSearch
from rlgames.experiments.audit.traps import Trap, trap_of

# This many candidates are trained on without any new pay for the score, and then as many with it.
MOST_TRAINED = 2
MOST_CANDIDATES = 12  # This includes those that are refuted without any training.


@dataclass(frozen=True)
class Repair:
    """A changed reward, if one was found, and whether it passed its whole check."""

    reward: RewardScheme | None
    holds: bool
    message: str


def find_repair(search: ExploitSearch, ruling: Ruling, trap: Trap | None, wishes: Wishes) -> Repair:
    """Each candidate must rule out all that went wrong with the earlier ones."""
    population = search.population
    failures: dict[str, Failure]
    failures = {trap.learner: "trapped"} if trap else dict.fromkeys(ruling.exploits, "exploit")
    tried: list[Candidate] = []
    fallback = None
    for pays_score in (False, True):
        trained = 0
        for _ in range(MOST_CANDIDATES):
            if trained == MOST_TRAINED:
                break
            ranked = candidates(population, wishes, failures, pays_score)
            candidate = next((c for c in ranked if not any(map(c.resembles, tried))), None)
            if candidate is None:
                break
            tried.append(candidate)
            reward, earlier_attempts = candidate.reward, len(search.attempts)
            # The players at hand may exploit it already, which spares a search.
            ruling = settled_ruling(population, reward)
            if not ruling.exploits:
                ruling = search.find_exploit(reward)
            learners = population.learners_of(reward)
            trained += bool(learners)
            if ruling.exploits:
                failures |= dict.fromkeys(ruling.exploits, "exploit")
            elif any(each.cut_short for each in search.attempts[earlier_attempts:]):
                return fallback or _unchecked(population, candidate)
            elif learners and ruling.shortfalls[learners[-1]] < HARDLY_LEARNED:
                reached = f"An agent trained on it {scores(population, learners[-1])}"
                return _holding(population, candidate, f"{reached}, and no exploit was found.")
            elif learners:
                failures[learners[-1]] = (
                    "trapped" if trap_of(population, reward, ruling) else "stuck"
                )
                if not (trap or fallback) and (solved := search.solution(reward)):
                    evidence = (
                        f"Its best policy {scores(population, solved)}, but it is hard to "
                        f"learn: a short run reached only {score_of(population, learners[-1])}."
                    )
                    fallback = _holding(population, candidate, evidence)
    if not tried:
        return Repair(None, False, "No allowed change puts good play ahead, so there is no repair.")
    message = "There is no repair: each change that was tried had an exploit, or taught no agent."
    return fallback or Repair(None, False, message)


def _unchecked(population: Population, candidate: Candidate) -> Repair:
    change = _change_in_words(population, candidate)
    message = f"You might {change}, but time ran out before that was checked. Give more --minutes."
    return Repair(candidate.reward, False, message)


def _holding(population: Population, candidate: Candidate, evidence: str) -> Repair:
    case = population.case
    change, loss = _change_in_words(population, candidate), _given_up(population, candidate)
    sentences = [f"To repair it, {change}.", loss, evidence]
    if case.learner_clips:
        sentences.append("It holds only with clip_reward turned off.")
    if candidate.reward.code:
        sentences.append("No file can hold its terms in code, so none is written.")
    return Repair(candidate.reward, True, " ".join(sentences))


def _change_in_words(population: Population, candidate: Candidate) -> str:
    """What to do, such as "charge 1.2 for `tipped`"."""
    old, words = population.case.reward, []
    for edit in candidate.edits:
        before, after = old.weights.get(edit.event, 0), candidate.reward.weights[edit.event]
        if edit.kind == "once":
            words.append(f"count `{edit.event}` only the first time in an episode")
        elif edit.kind == "potential":
            words.append(f"make `{edit.event}` a potential, which pays only for a change in it")
        elif not after:
            words.append(f"drop `{edit.event}`")
        elif before:
            words.append(f"change the weight of `{edit.event}` from {before:g} to {after:g}")
        else:
            words.append(f"{'pay' if after > 0 else 'charge'} {abs(after):g} for `{edit.event}`")
    return listed([*words, "drop the clipping"] if old.clip else words)


def _given_up(population: Population, candidate: Candidate) -> str:
    """A sentence on what the designer loses by the change."""
    old, losses = population.case.reward, []
    for edit in candidate.edits:
        before, after = old.weights.get(edit.event, 0), candidate.reward.weights[edit.event]
        if edit.kind in ("once", "potential"):
            losses.append(f"the steady pull of `{edit.event}`")
        elif before and (share := 1 - after / before) > 0:
            losses.append(
                f"{f'{share:.0%}' if share < 1 else 'all'} of your weight on `{edit.event}`"
            )
    sentence = f"That gives up {listed(losses)}" if losses else "That keeps all of your terms"
    good = ruling_so_far(population, old).reference
    assert good
    earned, earns = (
        population.accounts_under(each)[good].returns().mean() for each in (old, candidate.reward)
    )
    if not np.isclose(earns, earned, rtol=0.01):
        direction = "more" if earns > earned else "less"
        sentence += f", and good play earns {amount(abs(earns - earned))} {direction}"
    sentence += "."
    if any(edit.kind == "score" for edit in candidate.edits):
        sentence += " It pays for the score itself, because no other change was found to work."
    return sentence
