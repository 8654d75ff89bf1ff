"""Frames to MP4 or GIF, one at a time, so that memory does not grow with the length."""

import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

# Frames are converted by BT.601, which players must be told, or they shift the colours.
H264_OPTIONS = {"crf": "20", "preset": "veryfast", "colorspace": "smpte170m"}
GIF_FPS = 15
PALETTE_FRAMES = 16

# Plays the video from its start, and yields every n-th frame as RGB.
Film = Callable[[int], Iterator[np.ndarray]]


def write_mp4(path: Path, film: Film, count: int, fps: int) -> None:
    """H.264 as browsers want it: yuv420p, with the index first. Sizes must be even."""
    frames = film(1)
    first = next(frames)
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as file:
        stream = file.add_stream("libx264", fps, H264_OPTIONS)
        stream.thread_type = "AUTO"
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in itertools.chain([first], frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode())


def write_gif(path: Path, film: Film, count: int, fps: int) -> None:
    """One palette serves all frames, so that each stores only what changed."""
    stride = math.ceil(fps / GIF_FPS)
    palette = _palette(film(max(1, count // PALETTE_FRAMES)))
    frames = film(stride)
    first = next(frames)
    swatch = Image.new("P", (1, 1))
    swatch.putpalette(palette.tobytes())
    argb = np.insert(palette, 0, 255, axis=1)
    argb[-1, 0] = 0  # the encoder's mark for an unchanged pixel
    with av.open(str(path.absolute()), "w", "gif") as file:
        stream = file.add_stream("gif", Fraction(fps, stride))
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "pal8"
        for frame in itertools.chain([first], frames):
            indexed = Image.fromarray(frame).quantize(palette=swatch, dither=Image.Dither.NONE)
            picture = av.VideoFrame.from_ndarray((np.asarray(indexed), argb), format="pal8")  # type: ignore[arg-type]
            file.mux(stream.encode(picture))
        file.mux(stream.encode())


def _palette(frames: Iterator[np.ndarray]) -> np.ndarray:
    """(256, 3). The last entry repeats the first, so no pixel is given it."""
    mosaic = Image.fromarray(np.concatenate([frame[::3, ::3] for frame in frames]))
    colours = mosaic.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=500).getpalette()
    return np.resize(np.array(colours, np.uint8).reshape(-1, 3)[:255], (256, 3))
