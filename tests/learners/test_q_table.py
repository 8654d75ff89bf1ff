from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from rlgames.runs.trainer import Trainer
from support import simulator_of, tiny


@pytest.mark.parametrize("masking", [True, False])
def test_it_equals_q_learning_in_a_dictionary(masking, monkeypatch):
    config = tiny("q-table", envs=1, symmetry=False, masking=masking, gamma=0.9, learning_rate=0.5)
    trainer = Trainer(config, simulator_of("minesweeper", masking=masking))
    naive, observe = defaultdict(lambda: np.zeros(16)), trainer.learner.observe

    def observe_too(step, *rest):
        following = naive[step.next_observations.tobytes()][step.next_masks[0]]
        target = step.rewards[0] + (0 if step.events["terminated"][0] else 0.9 * following.max())
        row = naive[step.observations.tobytes()]
        row[step.actions[0]] += 0.5 * (target - row[step.actions[0]])
        observe(step, *rest)

    monkeypatch.setattr(trainer.learner, "observe", observe_too)
    for _ in range(1500):
        trainer.step()
    frames = np.frombuffer(b"".join(naive), np.int8).reshape(-1, 1, 4, 4).copy()
    values = trainer.learner.policy().values(trainer.rollout.turn()._replace(frames=frames))
    assert values == pytest.approx(np.array(list(naive.values())), abs=1e-5)


def test_folding_makes_values_turn_with_the_board_and_learning_nears_the_optimum():
    config = tiny("q-table", board="4x4/2", envs=1024, validation_episodes=5000)
    trainer = Trainer(config, simulator_of("minesweeper", board="4x4/2"))
    for _ in range(500):
        trainer.step()
    trainer.validate()
    assert 0.9 < trainer.best_score < 102 / 105 + 0.01
    player, turn = trainer.learner.policy(), trainer.rollout.turn()
    values = player.values(turn).reshape(-1, 4, 4)
    for change in (lambda a: np.rot90(a, axes=(-2, -1)), lambda a: a[..., ::-1]):
        changed = player.values(turn._replace(frames=change(turn.frames)))
        assert np.array_equal(changed.reshape(-1, 4, 4), change(values))


def test_the_memory_limit_stops_with_a_run_that_can_go_on(cli, refused):
    command = (
        "train minesweeper --agent q-table --steps 40000 --set envs=64 --set validation_episodes=5"
    )
    assert "memory_limit of 0.0001 GB" in refused(command, "--set memory_limit=0.0001 --out run")
    assert Path("run/policy.safetensors").exists()
    assert cli("train minesweeper --resume run --set memory_limit=1").status == 0
