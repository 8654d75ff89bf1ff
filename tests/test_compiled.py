"""The kernels' cache. Executing a user's files afresh stands for starting a new process."""

import errno
import importlib
import itertools
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from rlgames.core import kernel_sources, kernels
from rlgames.core.kernels import compile_seconds, kernel

HEADER = "import enum, os, typing, numpy as np\n"
NUMBA = """import numba
from numba import extending
from rlgames.core.kernels import kernel
"""
CALLER = "import callee\nfrom callee import *\n@kernel\ndef answer():\n return {}\n"
# What the kernel returns, and another file that decides whether that is 10 or 200.
USES = {
    "constant": ("SIDE", "SIDE = {}"),
    "attribute": ("callee.SIDE", "SIDE = {}"),
    "comprehension": ("[SIDE for _ in range(1)][0]", "SIDE = {}"),
    "long array": ("TABLE[900]", "TABLE = np.zeros(2000, int)\nTABLE[900] = {}"),
    "enum": ("Size.SIDE.value", "class Size(enum.IntEnum):\n SIDE = {}"),
    "dtype": ("len(np.zeros(1, KIND)[0].cells)", "KIND = np.dtype([('cells', 'i1', {})])"),
    "computed": ("SIDE", "def side():\n return {}\nSIDE = side()"),
    "kernel": ("base()", "@kernel\ndef base():\n return {}"),
    "kernel's constant": ("base()", "_SIDE = {}\n@kernel\ndef base():\n return _SIDE"),
    "default": ("base()", "@kernel\ndef base(side={}):\n return side"),
    "closure": ("base()", "base = (lambda side: kernel(lambda: side))({})"),
    "njit": ("base()", "@numba.njit\ndef base():\n return {}"),
    "overload": (
        "base()",
        "def base(): pass\n@extending.overload(base)\ndef _(): return lambda: _SIDE\n_SIDE = {}",
    ),
}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    kernels._say_once.cache_clear()
    yield
    for name in ("callee", "caller"):
        sys.modules.pop(name, None)


def load(caller, callee=""):
    for name, source in (("callee", callee), ("caller", caller)):
        compiled = "@" in source or "kernel" in source
        Path(f"{name}.py").write_text(HEADER + (NUMBA if compiled else "") + source)
        sys.modules.pop(name, None)
    kernel_sources._first_seen.clear()
    importlib.invalidate_caches()
    return importlib.import_module("caller")


def answer_of(expression, callee=""):
    """The kernel's answer, and whether it came from the cache."""
    answer = load(CALLER.format(expression), callee).answer
    return answer(), bool(answer.stats.cache_hits)


@pytest.mark.parametrize(("expression", "callee"), USES.values(), ids=USES)
def test_a_cached_kernel_follows_all_that_it_uses(expression, callee):
    answers = [answer_of(expression, callee.format(value)) for value in (10, 200, 10)]
    assert answers == [(10, False), (200, False), (10, True)]


def test_a_file_without_kernels_may_change_in_all_but_the_values_that_are_read():
    assert answer_of("SIDE", "SIDE = 3\ndef helper(): return 1") == (3, False)
    assert answer_of("SIDE", "# a comment\nSIDE = 1 + 2\ndef helper(): return 2") == (3, True)


def test_a_value_from_outside_the_source_counts(monkeypatch):
    for side in (10, 200):
        monkeypatch.setenv("SIDE", str(side))
        assert answer_of("SIDE", "SIDE = int(os.environ['SIDE'])") == (side, False)


@pytest.mark.parametrize("edited", ["caller", "callee"])
def test_an_edit_during_a_run_does_not_spoil_the_cache(edited):
    sources = {"caller": CALLER.format("base() + 10"), "callee": "@kernel\ndef base():\n return 10"}
    module = load(**sources)
    sources[edited] = sources[edited].replace("10", "200")
    Path(f"{edited}.py").write_text(HEADER + NUMBA + sources[edited])
    assert module.answer() == 20
    assert load(**sources).answer() == 210


def test_each_signature_has_a_folder_of_its_own():
    for hits in (0, 2):
        double = load("@kernel\ndef double(x):\n return 2 * x\n").double
        assert (double(2), double(0.25)) == (4, 0.5)
        assert len(double.stats.cache_hits) == hits
    assert [len(list(each.rglob("*.nbc"))) for each in Path("cache").iterdir()] == [1, 1]


def test_the_fields_of_an_argument_count():
    for fields, expected in (("a b", 1), ("b a", 2)):
        module = load(
            f"import collections\nPair = collections.namedtuple('Pair', '{fields}')\n"
            "@kernel\ndef first(pair):\n return pair.a\n"
        )
        assert module.first(module.Pair(1, 2)) == expected


def test_a_global_changed_in_a_notebook_does_not_spoil_the_cache():
    callee = "_SIDE = {}\n@kernel\ndef base():\n return _SIDE"
    module = load(CALLER.format("base()"), callee.format(10))
    module.base()
    module.callee._SIDE = 200
    assert module.answer() == 10  # numba's rule: `base` keeps what it was compiled with
    assert answer_of("base()", callee.format(200))[0] == 200


def test_a_global_that_is_changed_and_changed_back_does_not_spoil_the_cache():
    callee = "_SIDE = 10\n@kernel\ndef base():\n return _SIDE"
    module = load(CALLER.format("base()"), callee)
    module.callee._SIDE = 200
    module.base()
    module.callee._SIDE = 10
    assert module.answer() == 200
    assert answer_of("base()", callee)[0] == 10


def test_two_versions_of_a_kernel_may_meet_in_one_process(monkeypatch):
    """Each process numbers its functions from 1, and numba names symbols by those numbers."""
    callee = "@kernel\ndef base(n):\n return {} if n < 2 else base(n - 1) + base(n - 2)"
    for expression in ("base(5)", "base(5) + 0"):
        for value in (10, 200):
            ids = itertools.count(10**6)
            monkeypatch.setattr(numba.core.bytecode.FunctionIdentity, "_unique_ids", ids)
            assert answer_of(expression, callee.format(value))[0] == 8 * value


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[:-90], lambda x: bytes(len(x))])
def test_a_damaged_file_is_replaced(damage, suffix):
    answer_of("7")
    [file] = Path("cache").rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [answer_of("7"), answer_of("7")] == [(7, False), (7, True)]


def test_kernels_work_on_a_full_disk(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert answer_of("base()", "@kernel\ndef base():\n return 7") == (7, False)


def test_kernels_work_with_no_writable_cache(caplog):
    Path("cache").write_text("a file in the way, which stops even root")
    with caplog.at_level(logging.INFO, "rlgames"):
        assert [answer_of("7"), answer_of("7")] == [(7, False)] * 2
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


def test_functions_with_no_module_or_file_compile(caplog):
    scope, before = {}, compile_seconds()
    exec("def theirs(): return 1\ndef ours(): return 2", scope)
    with caplog.at_level(logging.INFO, "rlgames"):
        assert numba.njit(scope["theirs"])() == 1
    assert (caplog.text, compile_seconds()) == ("", before)
    assert kernel(scope["ours"])() == kernel(scope["ours"])() == 2


def test_compile_seconds_counts_nested_work_once():
    chain = [f"@kernel\ndef f{n}():\n return {f'f{n - 1}()' if n else 1}\n" for n in range(5)]
    module = load(CALLER.format("f4()"), "".join(chain))
    before, start = compile_seconds(), time.perf_counter()
    module.answer()
    assert 0 < (spent := compile_seconds()) - before <= time.perf_counter() - start
    assert answer_of("f4()", "".join(chain)) == (1, True)
    assert compile_seconds() == spent


def test_another_process_finds_our_compiled_code():
    script = """
import numpy as np
from rlgames.core.kernels import compile_seconds
from rlgames.games import find_game
game = find_game("flappy")
simulator = game.simulator(game.options())
simulator.start(np.zeros(1, np.uint64))
print(compile_seconds() > 0)"""
    environments = [{**os.environ, "NUMBA_CACHE_DIR": "cache", "PYTHONHASHSEED": n} for n in "12"]
    said = [subprocess.check_output([sys.executable, "-c", script], env=e) for e in environments]
    assert [text.strip() for text in said] == [b"True", b"False"]
