"""Boards, and the settings of the game and its networks."""

import re
from typing import Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from rlgames.core.settings import Settings, Widths, setting

NAMED_BOARDS = {"beginner": "9x9/10", "intermediate": "16x16/40", "expert": "30x16/99"}
LONGEST_SIDE = 50


class Board(NamedTuple):
    width: int
    height: int
    mines: int

    @property
    def cells(self) -> int:
        return self.width * self.height

    def __str__(self) -> str:
        return f"{self.width}x{self.height}/{self.mines}"


def parse_board(name: str) -> Board:
    """Read a name such as `expert` or `9x9/10`."""
    name = name.lower().replace(" ", "").replace("\N{MULTIPLICATION SIGN}", "x")
    match = re.fullmatch(r"(\d{1,9})x(\d{1,9})/(\d{1,9})", NAMED_BOARDS.get(name, name))
    if not match:
        raise ValueError(f"write WIDTHxHEIGHT/MINES, like 9x9/10, or {', '.join(NAMED_BOARDS)}")
    board = Board(*map(int, match.groups()))
    if not all(2 <= side <= LONGEST_SIDE for side in (board.width, board.height)):
        raise ValueError(f"each side should be from 2 to {LONGEST_SIDE}")
    if board.mines < 1:
        raise ValueError("it needs at least one mine")
    return board


class Options(Settings):
    """The settings of the game."""

    board: str = setting("4x4/4", "WxH/MINES, beginner, intermediate or expert.", "option", "shape")
    first_click: Literal["safe", "zero", "any"] = setting(
        "safe", "The first click is never a mine, always opens an area, or is like any.", "option"
    )
    masking: bool = setting(True, "Only hidden cells may be clicked.", "option", "personal")
    flood_fill: bool = setting(True, "A cell with no adjacent mine opens its neighbours.", "option")
    mixed_boards: bool = setting(False, "Imitation learns from boards of many sizes.", "training")

    @property
    def size(self) -> Board:
        return parse_board(self.board)

    @field_validator("board")
    @classmethod
    def _spelled_out(cls, name: str) -> str:
        return str(parse_board(name))

    @model_validator(mode="after")
    def _mines_fit(self) -> Self:
        board = self.size
        spared = min(3, board.width) * min(3, board.height) if self.first_click == "zero" else 1
        if board.mines > board.cells - spared:
            raise ValueError(
                f"too many mines: {board.width}x{board.height} holds {board.cells - spared} "
                f"at most with first click '{self.first_click}'"
            )
        return self


class Architecture(Settings):
    """The settings of its network."""

    network: Literal["convolutional", "recurrent", "dense"] = setting(
        "convolutional", "recurrent repeats its blocks in rounds; dense fits one size of board."
    )
    channels: int = setting(32, "Channels of its convolutions.", ge=1, le=512)
    blocks: int = setting(2, "Its residual blocks, of two 3x3 layers each.", ge=0, le=32)
    rounds: int = setting(4, "Rounds of the recurrent network.", ge=1, le=32)
    trunk: Widths = setting([16, 16, 16], "Widths of the dense network's layers.")
