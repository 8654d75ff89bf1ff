"""Makes the pictures of the README and the tutorial anew, by following the tutorial.

It needs the extra `test`, and ffmpeg and chromium on the path.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Seconds to skip, speed, and options of render-video.
GAMES = {
    "banana": (0, 1.5, "--seconds 10"),
    "minesweeper": (0, 1.5, "--seconds 12 --board beginner --seed 1"),
    "flappy": (2, 1, "--seconds 8"),
    "pvz": (12, 2, "--seconds 24 --difficulty 10"),
}


def rlgames(*words):
    status = subprocess.run([sys.executable, "-m", "rlgames_cli", *words]).returncode
    assert status == (words[0] == "audit-reward"), words  # each of the audits finds an exploit


def gif(video, name, skip=0, speed=1, height=220):
    filters = (
        f"setpts=PTS/{speed},fps=12.5,scale=-2:{height}:flags=area,split[a][b];"
        "[a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none"
    )
    command = ["ffmpeg", "-y", "-loglevel", "error", "-ss", str(skip), "-i", video]
    subprocess.run([*command, "-filter_complex", filters, HERE / f"{name}.gif"], check=True)


def games():
    for game, (skip, speed, options) in GAMES.items():
        rlgames("render-video", game, "pretrained", *options.split(), "-o", f"{game}.mp4")
        gif(f"{game}.mp4", game, skip, speed)


def follow_tutorial():
    tutorial = runpy.run_path(str(HERE.parents[1] / "tests" / "tutorial.py"))
    tutorial["write_files"]()
    for words in tutorial["commands"]():
        if words[0] != "play":
            rlgames(*words)


def tutorial_pictures():
    shutil.copy("first/curves.png", HERE / "tutorial-curves.png")
    shutil.copy("study/curves.png", HERE / "tutorial-study.png")
    gif("audit/exploit-1.mp4", "exploit", height=360)
    picture = f"--screenshot={HERE / 'tutorial-report.png'}"
    browser = ["chromium", "--headless", "--no-sandbox", "--window-size=1100,800", picture]
    subprocess.run(
        [*browser, "--virtual-time-budget=5000", Path("report.html").resolve()], check=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        games()
        follow_tutorial()
        tutorial_pictures()
        os.chdir(HERE)
