"""Imitation: supervised learning from a solver's games. No reward plays any part.

The network learns each action's chance of being safe, and which action the solver would take.
The games of the run only show its progress.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlgames.core.errors import UserError
from rlgames.core.learner import Learner, Requirement, Task, Transition
from rlgames.core.player import Player, Turn, best_legal
from rlgames.core.randomness import derive, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.dqn import Dqn
from rlgames.learners.labelled import bernoulli_kl
from rlgames.learners.meter import Meter
from rlgames.learners.settings import ImitationSettings
from rlgames.learners.teaching import Examples, HasTeacher
from rlgames.nn.distributions import Categorical
from rlgames.nn.greedy import GreedyPlayer, Head
from rlgames.nn.hardware import flushing_denormals, on_best_device, precision, tensors_for
from rlgames.nn.networks import Estimates, IterativeNetwork
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, seeded, training_mode

# Training pushes the logit of safety above this for actions that are certainly safe, and no other.
CERTAIN_LOGIT = 6.0
# In play, an action above this logit is queued, and later taken without running the network again.
QUEUED_LOGIT = 11.0
ACTIONS_PER_PASS = 16_384  # A larger pass of the network would leave the processor's cache.
# These weigh the other terms of the loss. The last round's chances of safety have the weight 1.
EARLIER_ROUND_WEIGHT, CERTAINTY_WEIGHT, CHOICE_WEIGHT = 0.15, 0.15, 0.3
TEMPERATURE = 0.02  # An action whose score is lower by this much is chosen e times less often.
WARMUP_UPDATES = 50  # The learning rate rises from 0 over this many updates.


class Student(Head):
    """The imitation learner's head on a game's network, which must be one that works in rounds."""

    body: IterativeNetwork

    def __init__(self, task: Task) -> None:
        body = task.network(split(task.key, 1)[0])
        if not isinstance(body, IterativeNetwork):
            raise UserError("imitation needs network=recurrent; for another, use --agent labelled")
        super().__init__(body)

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        _, preferences = self.predict(frames)
        return preferences

    def predict(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of safety, and preferences that put any certain action before any guess."""
        estimates = self.body.estimates(frames)
        return estimates.safety_logits[-1], preferences_of(estimates)


def preferences_of(estimates: Estimates) -> Tensor:
    logits = estimates.safety_logits[-1]
    return logits.where(logits > CERTAIN_LOGIT, guess_scores(estimates))


def guess_scores(estimates: Estimates) -> Tensor:
    """How good each action is as a guess, with the shape (batch, actions).

    No gradient flows from here into the chances of safety, so the choice cannot distort them.
    """
    log_chances = functional.logsigmoid(estimates.safety_logits[-1].detach())
    return estimates.per_action[..., 0] + log_chances


class QueueingPlayer(GreedyPlayer):
    """Queues all clearly safe actions in `turn.plans`, and runs the network when none is left."""

    smallest_batch = 1024  # Few games need the network at any one step, so it takes many.

    def __init__(self, student: Student) -> None:
        def chances(frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
            logits, _ = student.predict(frames)
            return logits.sigmoid()

        super().__init__(student, 1, "chance of safety", chances)
        self.student = student

    @torch.inference_mode()
    def act(self, turn: Turn) -> np.ndarray:
        queued, masks = turn.plans, turn.masks
        if queued is None:
            return super().act(turn)
        # An action leaves the queue when it becomes illegal. Where every action stays legal,
        # none ever would, so such a game starts with an empty queue on every turn.
        queued &= masks
        queued[masks.all(axis=1)] = False
        # Many games share a position, above all at their start, and the network sees it once.
        rows_by_position: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(~queued.any(axis=1)).tolist():
            rows_by_position.setdefault(turn.frames[row].tobytes(), []).append(row)
        groups = list(rows_by_position.values())
        size = max(1, ACTIONS_PER_PASS // queued.shape[1])
        for first in range(0, len(groups), size):
            batch = groups[first : first + size]
            chosen = self._actions_to_queue(turn.select(np.array([rows[0] for rows in batch])))
            for rows, actions in zip(batch, chosen, strict=True):
                queued[rows] = actions
        return queued.argmax(axis=1)

    def _actions_to_queue(self, turn: Turn) -> np.ndarray:
        """A mask of the clearly safe actions in each game, or else of its best guess."""
        body = self.student.body
        estimates = body.estimates_until_sure(tensors_for(body, turn.frames), QUEUED_LOGIT)
        chosen = turn.masks & (estimates.safety_logits[-1] > QUEUED_LOGIT).cpu().numpy()
        best = best_legal(preferences_of(estimates).cpu().numpy(), turn.masks)
        chosen[np.arange(len(best)), best] = True
        return chosen


class Imitation(Learner):
    """Learns to judge positions as the game's teacher does."""

    Settings = ImitationSettings
    can_start = (Dqn,)
    requires = (Requirement("a teacher", lambda simulator: isinstance(simulator, HasTeacher)),)
    settings: ImitationSettings

    def __init__(self, task: Task, settings: ImitationSettings) -> None:
        super().__init__(task, settings)
        _, self.examples_key, self.dropout_key = split(task.key, 3)
        positions = max(1, settings.batch_size // task.action_count)
        self.student = on_best_device(Student(task), task, 1, positions)
        self.optimizer = Optimizer(self.student, settings.muon, clip_norm=1)
        self.meter, self.updates = Meter("loss"), 0

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, None]:
        return self.policy().act(turn), None

    @flushing_denormals()
    def observe(self, transition: Transition, extras: None, clock: Clock) -> None:
        """Ignore the step, and learn from the teacher once for every `update_every` steps."""
        settings = self.settings
        while self.updates < clock.steps // settings.update_every:
            examples = self.task.model.examples(
                self.examples_key, self.updates, settings.batch_size
            )
            with (
                precision(self.optimizer.weights.device, settings.bfloat16),
                seeded(derive(self.dropout_key, self.updates)),
                training_mode(self.student),
            ):
                loss = self.loss(self.student, tensors_for(self.student, examples), settings)
            self.updates += 1
            warmup = min(1, self.updates / WARMUP_UPDATES)
            gradient = self.optimizer.gradient(loss)
            self.optimizer.step(gradient, warmup * settings.learning_rate.at(clock))
            self.meter.add(loss.item())

    @staticmethod
    def loss(student: Student, batch: Examples[Tensor], settings: ImitationSettings) -> Tensor:
        """How far each round's chances of safety, and the final choice, are from the teacher's."""
        estimates = student.body.estimates(batch.frames, batch.context)
        logits, chances = torch.broadcast_tensors(
            torch.stack(estimates.safety_logits), batch.chances
        )
        # The divergence hardly tells 99.9% from 100%. Play must, so certainty has its own term.
        certainty_losses = functional.binary_cross_entropy_with_logits(
            logits - CERTAIN_LOGIT, (chances == 1).float(), reduction="none"
        )
        safety_losses = bernoulli_kl(logits, chances) + CERTAINTY_WEIGHT * certainty_losses
        by_round = (safety_losses * batch.masks).sum(dim=(1, 2))

        rated = batch.masks & ~batch.scores.isnan()
        ours = Categorical(guess_scores(estimates) / TEMPERATURE, rated)
        teachers = Categorical(batch.scores / TEMPERATURE, rated)
        choice_loss = functional.kl_div(
            ours.log_probabilities, teachers.probabilities, reduction="sum"
        )
        safety_loss = EARLIER_ROUND_WEIGHT * by_round[:-1].sum() + by_round[-1]
        return (safety_loss + CHOICE_WEIGHT * choice_loss) / settings.batch_size**0.5

    def statistics(self, clock: Clock) -> dict[str, float]:
        return self.meter.take()

    def describe(self) -> list[str]:
        return [
            "It imitates the solver, and the reward plays no part. "
            "--agent dqn learns from reward alone."
        ]

    def policy(self) -> Player:
        return QueueingPlayer(self.student)

    def weights(self) -> Arrays:
        """The weights have the same names as a DQN's, so that one can start from them."""
        return {**nest(q=export_weights(self.student)), "reward_scale": np.array(1.0)}

    def adopt(self, weights: Arrays) -> None:
        import_weights(self.student, part(weights, "q"))

    def state(self) -> Arrays:
        counts = {"updates": np.array(self.updates), "meter": self.meter.sums_and_count}
        return {**counts, **nest(optimizer=self.optimizer.state())}

    def restore(self, state: Arrays) -> None:
        self.updates = int(state["updates"])
        self.meter.sums_and_count[:] = state["meter"]
        self.optimizer.restore(part(state, "optimizer"))
