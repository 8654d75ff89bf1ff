import base64

import pytest

from support import TINY

manager = pytest.importorskip("jupyter_client.manager")

CELL = f"""
import rlgames
from rlgames.reports import progress
from rlgames.runs import loop
loop.REPORT_SECONDS = progress.NOTEBOOK_SECONDS = 0
run = rlgames.train("minesweeper", out="R&D", board="3x3/1", **{TINY["q-table"][1]})
display(rlgames.load_run(run), run.plot())
"""


def test_a_real_kernel_shows_progress_a_run_and_a_plot():
    kernel, client = manager.start_new_kernel(startup_timeout=300)
    messages = []
    try:
        reply = client.execute_interactive(CELL, output_hook=messages.append, timeout=600)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]

    def shown(kind):
        return [each["content"]["data"] for each in messages if each["msg_type"] == kind]

    *updates, last = [data["text/html"] for data in shown("update_display_data")]
    assert 'value="0.500"' in "".join(updates)
    assert last == ""
    _, run, plot = shown("display_data")
    assert all(part in run["text/html"] for part in ("R&amp;D", "400 steps", "<img"))
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
