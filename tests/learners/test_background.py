"""Updates on a second thread give the very run that one thread does."""

import threading

import numpy as np
import pytest

from rlgames.core.errors import DivergedError
from rlgames.core.outside import outside
from rlgames.learners.dqn import Dqn
from support import tiny, trainer_of

BY_HAND = {"trunk": [40], "stream": [32], "layer_norm": False}
CASES = {
    "compiled": ("banana", {"update_every": 3}),
    "by hand": ("banana", {**BY_HAND, "update_every": 3}),
    "more updates than are sampled ahead": ("banana", {"envs": 12, "update_every": 1}),
    "noisy": ("rainbow", {"batch_norm": False}),
    "hybrid": ("pvz", {"bfloat16": False, "search_share": 0.5}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_on_two_threads_equals_one_on_a_single_thread(case):
    name, changes = CASES[case]
    single = trainer_of(tiny(name, threads=1, **changes), 120)
    first = trainer_of(tiny(name, threads=2, **changes), 60)
    resumed = trainer_of(tiny(name, threads=2, **changes))
    resumed.restore(first.state())
    while resumed.clock.steps < 120:
        resumed.step()
    np.testing.assert_equal(resumed.learner.state(), single.learner.state())
    assert getattr(resumed.learner, "ddqn", resumed.learner).background.running


def test_a_subclass_that_might_read_the_online_network_is_never_overlapped():
    threads = set()

    class Watched(Dqn):
        def learn(self, samples, clock):
            threads.add(threading.current_thread())
            super().learn(samples, clock)

    trainer_of(tiny("banana", agent=outside(Watched), threads=2), 60)
    assert threads == {threading.current_thread()}


def test_an_update_that_diverges_in_the_background_is_never_saved():
    trainer = trainer_of(tiny("banana", threads=2, update_every=4), 60)
    trainer.learner.target.weights[:] = np.nan
    trainer.step()
    with pytest.raises(DivergedError):
        trainer.state()
