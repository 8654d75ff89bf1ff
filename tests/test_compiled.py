import os
import subprocess
import sys
from pathlib import Path


def test_a_cached_kernel_follows_a_change_in_what_it_calls():
    header = "from rlgames.core.kernels import kernel\n"
    Path("caller.py").write_text(
        f"{header}from callee import base\n@kernel\ndef more():\n return base() + 1\n"
    )
    for value in (10, 200):
        Path("callee.py").write_text(f"{header}@kernel\ndef base():\n return {value}\n")
        command = [sys.executable, "-c", "import caller; print(caller.more())"]
        said = subprocess.check_output(command, env={**os.environ, "NUMBA_CACHE_DIR": "cache"})
        assert int(said) == value + 1
    assert list(Path("cache").rglob("*.nbc"))
