"""The torch code that the update by hand copies, and whether that code is still as it was.

No test on sample batches can show that two updates always agree: an edit may act only after many
updates. So the update by hand is used only while these files hold the code that it was written
against. Comments and docstrings do not count.

After changing one of the files, make the same change to the update by hand if it needs one. Then
put the file's new digest here, which `tests/learners/test_update_by_hand.py` prints.
"""

import ast
import functools
import hashlib
import importlib
import inspect
import io
import tokenize
from pathlib import Path
from types import ModuleType

DIGESTS = {
    "rlgames.learners.dqn": "723061b090521436",
    "rlgames.nn.networks": "e39cf1631c893e9b",
    "rlgames.nn.optimizer": "eeebeeb1a3aa60f0",
    "rlgames.nn.target": "edb82f255f110748",
}


def is_edited() -> bool:
    """Whether the code of one of the files has been changed, on disk or in this process."""
    for name, digest in DIGESTS.items():
        module = importlib.import_module(name)
        file = Path(inspect.getfile(module))
        if file.suffix != ".py":  # An install without its source cannot be compared.
            return True
        source = file.read_text(encoding="utf-8")
        if code_digest(source) != digest or _was_patched(module, module, _parse(source).body):
            return True
    return False


_parse = functools.cache(ast.parse)


@functools.cache
def code_digest(source: str) -> str:
    """A hash of the source without comments, docstrings and blank lines.

    It is of the text, because bytecode and syntax trees differ between releases of Python.
    """
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            lines[number - 1] = lines[number - 1][:column]
    for node in ast.walk(_parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for number in range(node.lineno - 1, node.end_lineno or 0):
                lines[number] = ""
    code = "\n".join(line.rstrip() for line in lines if line.strip())
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def _was_patched(module: ModuleType, owner: object, definitions: list[ast.stmt]) -> bool:
    """Whether a function that the module defines has been replaced, as a notebook might do."""
    for node in definitions:
        if isinstance(node, ast.ClassDef):
            if _was_patched(module, getattr(owner, node.name), node.body):
                return True
        elif isinstance(node, ast.FunctionDef):
            member = getattr(owner, node.name)
            function = inspect.unwrap(getattr(member, "fget", member))
            if getattr(function, "__globals__", None) is not vars(module):
                return True
    return False
