"""Imitation: supervised learning from a solver's games. No reward plays any part.

The network learns each action's chance of being safe, and which action the solver would take.
The games of the run only show its progress.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlgames.core.errors import UserError
from rlgames.core.learner import Learner, Requirement, Task, Transition
from rlgames.core.player import Player, Turn, best_legal
from rlgames.core.randomness import derive, split
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Examples, HasTeacher
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.dqn import Dqn
from rlgames.learners.labelled import divergence
from rlgames.learners.meter import Meter
from rlgames.learners.settings import ImitationSettings
from rlgames.nn.greedy import GreedyPlayer, on_best_device, tensors_for
from rlgames.nn.hardware import flushing_denormals, precision
from rlgames.nn.networks import ILLEGAL_LOGIT, Drafts
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, training_mode

CERTAIN = 6.0  # the logit of safety that should part certain actions from all others
SURE = 11.0  # and the one above which an action is taken without another look
PASS_ACTIONS = 8192  # in one pass of the network; more would not stay in the processor's cache
# In the loss, beside the last draft's odds.
DRAFT_WEIGHT, CERTAINTY_WEIGHT, CHOICE_WEIGHT = 0.15, 0.15, 0.3
TEMPERATURE = 0.02  # an action with this much less merit is chosen e times less often
WARMUP_UPDATES = 50


class Student(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.body = task.network(split(task.key, 1)[0])
        if not hasattr(self.body, "drafts"):
            raise UserError("imitation needs network=recurrent; for another, use --agent labelled")

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
        return self.judge(frames)[1]

    def judge(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of safety; and preferences, in which a certain action comes before any guess."""
        drafts = self.body.drafts(frames)
        logits = drafts.logits[-1]
        return logits, logits.where(logits > CERTAIN, merits_of(drafts))


def merits_of(drafts: Drafts) -> Tensor:
    """(batch, actions). No gradient reaches the odds from here, so they stay exact."""
    return drafts.outputs[0][..., 0] + functional.logsigmoid(drafts.logits[-1].detach())


class PlanningPlayer(GreedyPlayer):
    """One pass plans every action that it is sure of. A glance will do, if it finds any."""

    def __init__(self, student: Student) -> None:
        super().__init__(
            student, 1, "chance of safety", lambda frames, *_: student.judge(frames)[0].sigmoid()
        )
        self.student = student

    @torch.inference_mode()
    def act(self, turn: Turn) -> np.ndarray:
        plans, masks = turn.plans, turn.masks
        if plans is None:
            return super().act(turn)
        plans &= masks
        plans[masks.all(axis=1)] = False  # without masks, nothing strikes out what is done
        for rows, frames in self._unplanned(plans, turn):
            plans[rows] = masks[rows] & (self.student.body.glance(frames) > SURE).cpu().numpy()
        for rows, frames in self._unplanned(plans, turn):
            logits, preferences = (each.cpu().numpy() for each in self.student.judge(frames))
            plans[rows] = masks[rows] & (logits > SURE)
            plans[rows, best_legal(preferences, masks[rows])] = True
        return plans.argmax(axis=1)

    def _unplanned(self, plans: np.ndarray, turn: Turn) -> Iterator[tuple[np.ndarray, Tensor]]:
        rows, size = np.flatnonzero(~plans.any(axis=1)), max(1, PASS_ACTIONS // plans.shape[1])
        for some in (rows[first : first + size] for first in range(0, len(rows), size)):
            yield some, tensors_for(self.student, [turn.frames[some]])[0]


class Imitation(Learner):
    Settings = ImitationSettings
    can_start = (Dqn,)
    requires = (Requirement("a teacher", lambda simulator: isinstance(simulator, HasTeacher)),)
    settings: ImitationSettings

    def __init__(self, task: Task, settings: ImitationSettings) -> None:
        super().__init__(task, settings)
        positions = max(1, settings.batch_size // task.action_count)
        self.student = on_best_device(Student(task), task, 1, positions)
        self.optimizer = Optimizer(self.student, settings.muon, clip_norm=1)
        self.meter, self.updates = Meter("loss"), 0

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, None]:
        return self.policy().act(turn), None

    @flushing_denormals()
    def observe(self, transition: Transition, extras: None, clock: Clock) -> None:
        settings, (_, key, dropout_key) = self.settings, split(self.task.key, 3)
        while self.updates < clock.steps // settings.update_every:
            examples = self.task.model.examples(key, self.updates, settings.batch_size)
            with (
                precision(self.optimizer.weights.device, settings.bfloat16),
                training_mode(self.student, derive(dropout_key, self.updates)),
            ):
                loss = self.loss(Examples._make(tensors_for(self.student, examples)))
            self.updates += 1
            warmth = min(1, self.updates / WARMUP_UPDATES)
            self.optimizer.descend(loss, warmth * settings.learning_rate.at(clock))
            self.meter.add(loss.item())

    def loss(self, batch: Any) -> Tensor:
        """The divergence of each draft from the exact odds, and the cross-entropy of the choice."""
        drafts = self.student.body.drafts(batch.frames, batch.context)
        logits, chances = torch.broadcast_tensors(torch.stack(drafts.logits), batch.chances)
        # Odds of 0.999 are near enough to 1 for the divergence, but not for play.
        doubted = functional.binary_cross_entropy_with_logits(
            logits - CERTAIN, (chances == 1).float(), reduction="none"
        )
        misjudged = divergence(logits, chances) + CERTAINTY_WEIGHT * doubted
        misjudged = (misjudged * batch.masks).sum(dim=(1, 2))
        ignored = ~batch.masks | batch.merits.isnan()
        logits, targets = (
            (each / TEMPERATURE).masked_fill(ignored, ILLEGAL_LOGIT)
            for each in (merits_of(drafts), batch.merits)
        )
        choice = functional.kl_div(
            logits.log_softmax(dim=1), targets.softmax(dim=1), reduction="sum"
        )
        total = DRAFT_WEIGHT * misjudged[:-1].sum() + misjudged[-1] + CHOICE_WEIGHT * choice
        return total / self.settings.batch_size**0.5

    def statistics(self, clock: Clock) -> dict[str, float]:
        return self.meter.take()

    def describe(self) -> list[str]:
        return [
            "It imitates the solver, and the reward plays no part. "
            "--agent dqn learns from reward alone."
        ]

    def policy(self) -> Player:
        return PlanningPlayer(self.student)

    def weights(self) -> Arrays:
        """Named as a DQN's are, so that one can start from them."""
        return {**nest(q=export_weights(self.student)), "reward_scale": np.array(1.0)}

    def adopt(self, weights: Arrays) -> None:
        import_weights(self.student, part(weights, "q"))

    def state(self) -> Arrays:
        counts = {"updates": np.array(self.updates), "meter": self.meter.sums_and_count}
        return {**counts, **nest(optimizer=self.optimizer.state())}

    def restore(self, state: Arrays) -> None:
        self.updates, self.meter.sums_and_count[:] = int(state["updates"]), state["meter"]
        self.optimizer.restore(part(state, "optimizer"))
