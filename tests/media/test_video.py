import base64
import io
import re
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from rlgames.api import media as api
from rlgames.games import find_game
from rlgames.media.video import render_video
from rlgames.runs.lineup import line_up
from support import GAMES


def frames_of(path):
    with av.open(path) as file:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]


@pytest.mark.parametrize("name", GAMES)
def test_a_trained_agents_video_suits_browsers_and_needs_no_screen(cli, trained, name, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert cli("render-video", name, trained(name), "--seconds 2 --overlay -o v.mp4").status == 0
    with av.open("v.mp4") as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width % 2, codec.height % 2) == (
            "h264",
            "yuv420p",
            0,
            0,
        )
    content, frames, game = Path("v.mp4").read_bytes(), frames_of("v.mp4"), find_game(name)
    assert content.index(b"moov") < content.index(b"mdat")
    assert len(frames) == 2 * game.view(game.options()).fps
    assert abs(frames[0] - frames[-1]).max() > 60


def test_a_gif_loops_and_shows_what_the_mp4_does(cli):
    for name in ("v.gif", "v.mp4"):
        cli("render-video flappy scripted --seconds 2 -o", name)
    with Image.open("v.gif") as gif:
        assert (gif.n_frames, gif.info["loop"]) == (30, 0)
        gif.seek(29)
        assert abs(np.asarray(gif.convert("RGB")) - frames_of("v.mp4")[58]).mean() < 5


def test_players_side_by_side_meet_the_same_episode(cli):
    cli("render-video banana scripted scripted random random --seconds 0.5 --seed 4 -o v.mp4")
    frame = frames_of("v.mp4")[-1]
    assert frame.shape[:2] == (1280, 1760)
    assert abs(frame[:640, :880] - frame[:640, 880:]).mean() < 1


def test_size_speed_and_caption(cli):
    command = "render-video flappy scripted --seconds"
    cli(command, "0.4 -o plain.mp4")
    cli(command, "0.1 --speed 4 -o fast.mp4")
    cli(command, "0.1 --size 320x100 -o barred.mp4")
    cli(command, "0.1 --caption", Path("<b>Ünï\tcode"), "-o captioned.mp4")
    plain, fast = frames_of("plain.mp4"), frames_of("fast.mp4")
    assert np.argmin([abs(frame - fast[2]).mean() for frame in plain]) == 8
    barred, captioned = frames_of("barred.mp4")[0], frames_of("captioned.mp4")[0]
    assert barred.shape[:2] == (100, 320)
    assert barred[:, :120].max() < 60 < barred[:, 140:180].mean()
    assert abs(captioned[-640:] - plain[0]).mean() < 4 and captioned[:-640].max() > 200


def test_a_video_of_one_episode_ends_with_it_and_plays_in_a_notebook(toy):
    video = api.render_video(toy, lambda seen: 0, episode="best", episodes=9, reward="merit")
    assert (video.seconds, video.path) == (5 / 30 + 1.5, None)
    source = re.search('src="data:video/mp4;base64,(.*?)"', video._repr_html_())[1]
    assert len(frames_of(io.BytesIO(base64.b64decode(source)))) == 5 + 45


def test_memory_does_not_grow_with_the_length(toy):
    def peak(frames):
        tracemalloc.start()
        render_video(line_up(toy, ["random"], {}), Path("v.mp4"), frames / 30)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(30)
    assert peak(20_000) < peak(500) + 1_000_000  # the frames would take 45 MB


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o v.avi", ".mp4 or .gif"),
        ("-o no/v.mp4", "cannot write no/v.mp4"),
        ("-o old.mp4 --seconds 0", "seconds cannot be"),
        ("-o old.mp4 --seconds nan", "seconds cannot be"),
        ("-o old.mp4 --episode 40 --episodes 40", "numbered from 0 to 39"),
        ("-o old.mp4 --episode -1", "a number from 0, or worst"),
        ("-o old.mp4 --episodes 5", "needs --episode"),
        ("-o old.mp4 --size big", "WIDTHxHEIGHT"),
        ("-o old.mp4 --size 640x99999", "the height cannot be"),
        ("-o old.mp4 --speed 0", "speed cannot be"),
        ("-o old.mp4 --caption " + "x" * 201, "caption's length"),
        ("-o old.mp4 --reward stok", "stock"),
        ("-o old.mp4" + " random" * 9, "number of players"),
    ],
)
def test_mistakes_leave_an_old_video_alone(refused, options, cause):
    Path("old.mp4").write_text("old")
    assert cause in refused("render-video flappy", options)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old.mp4": "old"}
