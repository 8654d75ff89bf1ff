"""Frames to MP4 or GIF, one at a time, so that memory does not grow with the length."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

GIF_FPS = 15
_GIF_CUBE = np.array(list(itertools.product(np.linspace(0, 255, 5), repeat=3)), np.uint8)


def write_mp4(path: Path, frames: Iterator[np.ndarray], fps: int) -> None:
    """H.264 as browsers want it: yuv420p, with the index first. Sizes must be even."""
    first = next(frames)
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as file:
        stream = file.add_stream("libx264", fps, {"crf": "20", "preset": "veryfast"})
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in itertools.chain([first], frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode())


def write_gif(path: Path, frames: Iterator[np.ndarray], fps: int) -> None:
    """One palette serves all frames, so that each stores only what changed."""
    first = next(frames)
    palette = _palette(first)
    swatch = Image.new("P", (1, 1))
    swatch.putpalette(palette.tobytes())
    argb = np.insert(palette, 0, 255, axis=1)
    argb[-1, 0] = 0  # the encoder's mark for an unchanged pixel
    stride = max(1, fps // GIF_FPS)
    with av.open(str(path.absolute()), "w", "gif") as file:
        stream = file.add_stream("gif", Fraction(fps, stride))
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "pal8"
        for frame in itertools.islice(itertools.chain([first], frames), 0, None, stride):
            indexed = Image.fromarray(frame).quantize(palette=swatch, dither=Image.Dither.NONE)
            picture = av.VideoFrame.from_ndarray((np.asarray(indexed), argb), format="pal8")  # type: ignore[arg-type]
            file.mux(stream.encode(picture))
        file.mux(stream.encode())


def _palette(frame: np.ndarray) -> np.ndarray:
    """The first frame's own colours, then a coarse cube for those that come later: (256, 3)."""
    quantized = Image.fromarray(frame).quantize(255 - len(_GIF_CUBE), Image.Quantize.FASTOCTREE)
    own = np.array(quantized.getpalette(), np.uint8).reshape(-1, 3)
    # Repeating from the start makes the last entry a duplicate, which no pixel is given.
    return np.resize(np.concatenate([own, _GIF_CUBE]), (256, 3))
