"""Any observation as one array of its raw numbers, which is what replay stores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlgames.core.errors import UserError

LARGEST_GRID = 32  # a side of an image beyond which it is a picture, for strided convolutions


class Part(NamedTuple):
    """A space that holds no others."""

    path: tuple[Any, ...]  # the keys and positions that lead to it
    space: Any
    entries: slice  # its place in the flat array
    low: np.ndarray
    high: np.ndarray

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def channel_axis(self) -> int | None:
        """Of an image, in its last three axes: 0 or 2. A grey one counts as having it first."""
        shape = self.space.shape
        if len(shape) < 2 or self.is_categorical:
            return None
        if len(shape) == 2:
            return 0 if self.space.dtype == np.uint8 and min(shape) > LARGEST_GRID else None
        first, middle, last = shape[-3:]
        axis = 0 if middle == last != first or (first < last and middle != first) else 2
        return axis if min(middle, last if axis == 0 else first) >= 5 else None

    @property
    def sides(self) -> tuple[int, int]:
        return self.space.shape[-3:-1] if self.channel_axis == 2 else self.space.shape[-2:]


class Layout:
    """A Box keeps its shape. All else is flat, in the order of its space, less any text."""

    def __init__(self, space: Any) -> None:
        self.source, self.left_out = space, list[str]()
        self.parts: list[Part] = []
        for path, leaf in _leaves(space, ()):
            self._add(path, leaf)
        if not self.parts:
            raise UserError(f"cannot learn from observations in {space}, which hold no numbers")
        low, high = (
            np.concatenate(ends) for ends in zip(*(p[3:] for p in self.parts), strict=True)
        )
        self.categorical = [part for part in self.parts if part.is_categorical]
        self.is_plain = not self.parts[0].path
        shape = (self.is_plain and space.shape) or low.shape
        dtype = np.result_type(*(_storage(part, bool(self.images)) for part in self.parts))
        dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype
        if dtype.kind == "f":
            low, high = (np.where(abs(e) > 1e38, np.copysign(np.inf, e), e) for e in (low, high))
        low, high = (ends.reshape(shape).astype(dtype) for ends in (low, high))
        self.space = spaces.Box(low, high, dtype=dtype)

    def _add(self, path: tuple[Any, ...], space: Any) -> None:
        if isinstance(space, spaces.Box):
            low, high = space.low, space.high
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            low, high = space.start, space.start + counts - 1
        elif isinstance(space, spaces.Text) or np.dtype(space.dtype).kind == "U":
            self.left_out.append(".".join(map(str, path)))
            return
        else:
            where = "".join(f"[{key!r}]" for key in path)
            raise UserError(
                f"observation{where} is a {type(space).__name__} space, whose size is not fixed; "
                "pad it to one size, and declare that as a Box"
            )
        start = self.parts[-1].entries.stop if self.parts else 0
        entries = slice(start, start + np.size(low))
        self.parts.append(Part(path, space, entries, np.ravel(low), np.ravel(high)))

    @property
    def images(self) -> list[Part]:
        return [part for part in self.parts if part.channel_axis is not None]

    @property
    def kind(self) -> str:
        if self.images:
            is_small = all(max(part.sides) <= LARGEST_GRID for part in self.images)
            return "grid" if is_small else "picture"
        is_discrete = all(isinstance(part.space, spaces.Discrete) for part in self.parts)
        return "discrete" if is_discrete else "vector"

    def label(self, entry: int) -> str:
        """Where an entry of the flat array lies in an observation, such as `[speed][2]`."""
        part = next(part for part in self.parts if entry < part.entries.stop)
        keys = [*part.path, entry - part.entries.start] if len(part.low) > 1 else part.path
        return "".join(f"[{key}]" for key in keys)

    def pack(self, observation: Any, out: np.ndarray) -> None:
        """Write an observation into a flat row. The error's message follows "it gave"."""
        try:
            for part in self.parts:
                value = observation
                for key in part.path:
                    value = value[key]
                value = np.asarray(value).reshape(len(part.low))
                out[part.entries] = value
                if value.dtype != (kind := part.space.dtype) and kind.kind != "f":
                    _require_whole(value, part)
        except UserError:
            raise
        except (TypeError, ValueError, LookupError, OverflowError):
            given = " ".join(repr(observation).split())[:80]
            raise UserError(f"an observation that does not fit its space: {given}") from None

    def exact(self, observation: Any, name: str) -> np.ndarray:
        """A flat row with none of the rounding that float32 brings, from the environment `name`."""
        # Only bytes are kept as they are, so that the pictures of a whole probe stay small.
        row = np.empty(self.space.low.size, np.uint8 if self.space.dtype == np.uint8 else float)
        try:
            self.pack(observation, row)
        except UserError as error:
            raise UserError(f"{name} gave {error}") from None
        return row

    def unpack(self, frame: np.ndarray) -> Any:
        """The observation as the environment gave it, less any text."""
        values = {}
        for part in self.parts:
            value = frame.ravel()[part.entries].astype(part.space.dtype).reshape(part.space.shape)
            values[part.path] = int(value) if isinstance(part.space, spaces.Discrete) else value

        def built(space: Any, path: tuple[Any, ...]) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: built(each, (*path, key)) for key, each in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(built(each, (*path, at)) for at, each in enumerate(space))
            return values.get(path, "")

        return built(self.source, ())


def _require_whole(values: np.ndarray, part: Part) -> None:
    """A space of whole numbers would cut any other without a word."""
    with np.errstate(invalid="ignore"):
        cut = values[values.astype(part.space.dtype) != values]
    if len(cut):
        raise UserError(
            f"{cut[0]:g} in an observation whose space holds {part.space.dtype}; "
            "declare that space with dtype=np.float32"
        )


def _leaves(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, each in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(each, (*path, key))
    else:
        yield path, space


def _storage(part: Part, beside_image: bool) -> np.dtype:
    """All parts share a type, so a category must not widen an image's bytes."""
    if not (part.is_categorical and beside_image):
        return np.dtype(np.uint8) if part.space.dtype == bool else part.space.dtype
    return np.result_type(*map(np.min_scalar_type, (part.low.min(), part.high.max())))
