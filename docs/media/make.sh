#!/usr/bin/env bash
# Makes the README's GIFs anew. Needs rlgames and ffmpeg on the path.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

gif() {  # game, seconds to skip, speed, then options of render-video
    rlgames render-video "$1" pretrained "${@:4}" -o "$scratch/$1.mp4"
    ffmpeg -y -loglevel error -ss "$2" -i "$scratch/$1.mp4" -filter_complex \
        "setpts=PTS/$3,fps=12.5,scale=-2:220:flags=area,split[a][b];
         [a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none" "$1.gif"
}

gif banana 0 1.5 --seconds 10
gif minesweeper 0 1.5 --seconds 12 --board beginner
gif flappy 2 1 --seconds 8
gif pvz 12 2 --seconds 24 --difficulty 10
