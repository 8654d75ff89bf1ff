"""The DQN learner: explore, store, and update on a fixed ratio to the steps taken."""

import numpy as np
import torch

from rlgames.core.player import Learner, Player, Transition, Turn, explore
from rlgames.core.randomness import derive, learner_key
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.compiled.update import CompiledUpdate, covers
from rlgames.learners.labelled import label
from rlgames.learners.loss_meter import LossMeter
from rlgames.learners.q_network import GreedyPlayer, QNetwork
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import DqnSettings
from rlgames.learners.update import Outcome, TorchUpdate
from rlgames.nn.hardware import choose_device, flushing_denormals, use_threads
from rlgames.nn.parameters import export_weights, import_weights, seeded
from rlgames.nn.replay import NO_LABELS, Batch, Replay
from rlgames.runs.config import Config


class DqnLearner(Learner):
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self.config = config
        self.settings: DqnSettings = config.learner
        settings, self.simulator, self.history = self.settings, simulator, self.settings.history
        weights_key, self.sampling_key, self.noise_key = (
            learner_key(config.run.seed, purpose) for purpose in range(3)
        )
        self.labels: np.ndarray | None = None
        label_type = NO_LABELS
        if settings.dense_labels:
            (example,) = label(config, simulator, simulator.start(np.zeros(1, np.uint64)))
            label_type = np.dtype((example.dtype, example.shape))
        self.replay = Replay(
            simulator,
            settings.replay_size,
            config.run.envs,
            settings.history,
            settings.n_step,
            settings.alpha if settings.prioritized else 0.0,
            label_type,
        )
        use_threads(config.run.threads)
        online = seeded(lambda: QNetwork(config), weights_key)
        online.to(choose_device(config.run.device, lambda: online(*self._blank_batch())))
        compiled = settings.compiled and covers(online, settings)
        self.update = (CompiledUpdate if compiled else TorchUpdate)(online, settings)
        self.reward_scale = RewardScale(config.run.envs)
        self.losses = LossMeter()
        self.updates = 0

    def _blank_batch(self) -> tuple[torch.Tensor, ...]:
        slots = np.zeros((self.settings.batch_size, self.history), np.int64)
        arrays = (self.replay.frames[slots], slots, self.replay.masks[slots[:, 0]])
        return tuple(map(torch.from_numpy, arrays))

    def act(self, turn: Turn, clock: Clock) -> np.ndarray:
        if self.settings.dense_labels:
            self.labels = label(self.config, self.simulator, turn.state)
        self._draw_noise(2 * clock.steps)
        greedy = self.update.greedy_actions(turn)
        epsilon = self.settings.epsilon.at(clock)
        return explore(greedy, turn.masks, turn.keys, epsilon, self.settings.explore_idle)

    @flushing_denormals()
    def observe(self, transition: Transition, clock: Clock) -> None:
        settings, transition = self.settings, self.clipped(transition)
        gamma, beta = settings.gamma.at(clock), settings.beta.at(clock)
        learning_rate, tau = settings.learning_rate.at(clock), settings.tau.at(clock)
        if settings.scale_rewards:
            self.reward_scale.observe(transition, gamma)
        self.replay.add(transition, self.labels)
        unread: list[tuple[np.ndarray, Outcome]] = []
        while self.updates < (clock.steps - settings.warmup) // settings.update_every:
            self.updates += 1
            self._draw_noise(2 * self.updates + 1)
            batch = self.sample(self.replay, gamma, beta, self.updates)
            outcome = self.update.learn(
                batch, learning_rate, self._hard_copy_due() if settings.target_every else tau
            )
            unread.append((batch.slots, outcome))
            if self.update.on_host:  # a GPU first gets all of this step's updates
                self._read(unread)
        self._read(unread)

    def _read(self, unread: list[tuple[np.ndarray, Outcome]]) -> None:
        for slots, outcome in unread:
            loss, errors = outcome.fetch()
            self.losses.add(loss)
            self.replay.reprioritize(slots, errors)
        unread.clear()

    def clipped(self, transition: Transition) -> Transition:
        if self.settings.clip_reward:
            return transition._replace(rewards=transition.rewards.clip(-1, 1))
        return transition

    def sample(self, replay: Replay, gamma: float, beta: float, draw: int) -> Batch:
        """A batch whose returns are in the network's units."""
        batch = replay.sample(self.settings.batch_size, gamma, beta, self.sampling_key, draw)
        if self.settings.scale_rewards:
            batch.returns[:] /= self.reward_scale.value
        return batch

    def _hard_copy_due(self) -> float:
        """As a tau: 1 for the first update at or after each multiple of `target_every` steps."""
        step = self.settings.warmup + self.updates * self.settings.update_every
        return float(step % self.settings.target_every < self.settings.update_every)

    def _draw_noise(self, counter: int | None) -> None:
        if self.settings.noisy:
            generator = None
            if counter is not None:
                generator = torch.Generator().manual_seed(int(derive(self.noise_key, counter)))
            self.update.online.draw_noise(generator)
            self.update.target.draw_noise(generator)

    def take_loss(self) -> float:
        return self.losses.take()

    def policy(self) -> GreedyPlayer:
        self._draw_noise(None)
        network = self.update.target if self.settings.play_target else self.update.online
        return GreedyPlayer(network, self.history, self.reward_scale.value)

    def weights(self) -> Arrays:
        weights = nest(q=export_weights(self.policy().network))
        return {**weights, "reward_scale": np.array(self.reward_scale.value)}

    def adopt(self, weights: Arrays) -> None:
        for network in (self.update.online, self.update.target):
            import_weights(network, part(weights, "q"))
        if self.settings.scale_rewards:
            self.reward_scale.assume(float(weights["reward_scale"]))

    def state(self) -> Arrays:
        return {
            "updates": np.array(self.updates),
            "target": self.update.target_weights.cpu().numpy(),
            "losses": self.losses.sum_and_count,
            **nest(
                online=self.update.optimizer.state(),
                replay=self.replay.state(),
                reward_scale=self.reward_scale.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.updates = int(state["updates"])
        self.update.target_weights.copy_(torch.from_numpy(state["target"]))
        self.losses.sum_and_count[:] = state["losses"]
        self.update.optimizer.restore(part(state, "online"))
        self.replay.restore(part(state, "replay"))
        self.reward_scale.restore(part(state, "reward_scale"))


make_learner = DqnLearner


def make_policy(config: Config, weights: Arrays) -> Player:
    network = seeded(lambda: QNetwork(config), np.uint64(0))
    import_weights(network, part(weights, "q"))
    return GreedyPlayer(network, config.learner.history, float(weights["reward_scale"]))
