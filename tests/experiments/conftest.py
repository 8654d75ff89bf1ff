from concurrent.futures import Future
from unittest.mock import Mock

import pytest


@pytest.fixture
def in_process(monkeypatch):
    """Trials run here, as a worker takes seconds to start. It lists those that were sent."""
    from rlgames.core import outside
    from rlgames.experiments import local_executor, trials

    sent = []

    def submit(_, packed, *__):
        sent.append(outside.unpack(packed))
        future = Future()
        try:
            future.set_result(trials.run_trial(sent[-1]))
        except Exception as error:
            future.set_exception(error)
        return future

    monkeypatch.setattr(local_executor, "_new_worker", lambda gpu: Mock(submit=submit))
    return sent
