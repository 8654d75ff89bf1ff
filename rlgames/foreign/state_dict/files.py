"""Finding the networks in a file, without running any code of its own."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlgames.core.errors import UserError
from rlgames.foreign.state_dict.layers import role, words
from rlgames.foreign.state_dict.settings import AUTO

Tensors = dict[str, Tensor]
WRAPPERS = re.compile(r"(^|(?<=\.))(module|_orig_mod)\.")  # DataParallel and compile add these.
DEEPEST = 4  # Networks are looked for this many containers deep.


def networks_in(path: Path, content: object, key: str) -> dict[str, Tensors]:
    """The network under `key` in a file's `content`. For AUTO, all that are not target networks."""
    found = dict(_networks(content))
    if not found:
        raise UserError(f"{path} holds no network; save it with torch.save(network.state_dict())")
    if key == AUTO:
        return {name: each for name, each in found.items() if not _is_target(name)} or found
    if key not in found:
        raise UserError(f"weights_key cannot be '{key}': {path} has {', '.join(map(repr, found))}")
    return {key: found[key]}


def listing(tensors: Tensors) -> str:
    """The names and shapes of the weights, for a message."""
    return ", ".join(
        f"{name} {'x'.join(map(str, tensor.shape))}".strip()
        for name, tensor in tensors.items()
        if role(name) in ("weight", None)
    )


def content_of(path: Path) -> object:
    """Load a file that may hold only tensors, containers and NumPy's numbers."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.serialization.safe_globals(_numpy_globals()),
        ):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch raises many kinds, depending on where the file is damaged.
        if _is_stable_baselines(path):
            raise UserError(
                f"{path} is a Stable-Baselines3 model. Write `model = DQN.load(...)` in a Python "
                "file and name the player FILE.py:model, or save its weights with "
                "torch.save(model.policy.state_dict(), ...)"
            ) from None
        raise UserError(
            f"{path} is damaged, or holds more than tensors; "
            "save it with torch.save(network.state_dict(), ...)"
        ) from None


def _numpy_globals() -> list[Any]:
    """What unpickles NumPy's numbers, since scores are often saved beside the weights."""
    builders: list[Any] = [each.__reduce__()[0] for each in (np.float64(0), np.zeros(0))]
    numpy_1_names = [(each, f"numpy.core.multiarray.{each.__name__}") for each in builders]
    return [
        *builders,
        *numpy_1_names,
        np.ndarray,
        np.dtype,
        *(type(np.dtype(code)) for code in "?bBhilqefd"),
    ]


def _is_stable_baselines(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"data", "policy.pth"} <= set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def _is_target(name: str) -> bool:
    return any(word.startswith("targ") or word.endswith("target") for word in words(name))


def _networks(content: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensors]]:
    """Every state dict within nested containers, with the `keys` that lead to it joined by dots."""
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    if not isinstance(content, Mapping) or len(keys) > DEEPEST:
        return
    # One state dict may hold both networks, as an agent's or Stable-Baselines3's does.
    online: Tensors = {}
    target: Tensors = {}
    for name, value in content.items():
        if isinstance(value, Tensor):
            (target if _is_target(str(name)) else online)[WRAPPERS.sub("", str(name))] = value
    for tensors, key in ((online, keys), (target, (*keys, "target"))):
        if any(role(name) == "weight" or ".weight" in name for name in tensors):
            yield ".".join(key), tensors
    for name, value in content.items():
        yield from _networks(value, (*keys, str(name)))
