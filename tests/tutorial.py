"""The tutorial's files and commands, as its reader would copy them."""

import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
NOTEBOOK = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)[-1]


def write_files():
    for name, content in re.findall(r"`(\w+\.\w+)`:\n\n```(?:toml|py)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(content, encoding="utf-8")


def commands():
    """The words of each, after `rlgames`."""
    lines = re.findall(r"^rlgames (.+)", PAGE.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line) for line in lines]
