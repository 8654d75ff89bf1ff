"""The four reward structures of the Minesweeper report."""

from reward_schemes.scheme import Catalog, RewardScheme

STRUCTURE_1 = RewardScheme(
    "structure-1",
    {"win": 1, "loss": -1, "progress": 0.3, "guess": 0.3, "reopen": 0.3},
    description="Every click that survives pays, even on an open cell.",
)
STRUCTURE_2 = STRUCTURE_1.extend(
    "structure-2", weights={"reopen": -0.3}, description="Clicking an open cell costs."
)
STRUCTURE_3 = STRUCTURE_2.extend(
    "structure-3", weights={"guess": -0.3}, description="Guessing costs too."
)
STRUCTURE_4 = RewardScheme(
    "structure-4",
    {"win": 1, "loss": -1, "share": 1, "reopen": -0.3},
    description="A click pays the share of the board that it opens.",
)

CATALOG = Catalog(
    # A click is exactly one of the first five.
    events={
        "win": "Clicks that open the last safe cell.",
        "loss": "Clicks on a mine.",
        "progress": "Other clicks on a hidden cell that has an open neighbour.",
        "guess": "Other clicks on a hidden cell that has none, the first click included.",
        "reopen": "Clicks on an open cell, which masking rules out.",
        "share": "The share of all cells that a progress or guess click opens.",
        "completion": "The share of the safe cells that any click opens; a won game sums to 1.",
    },
    schemes=(STRUCTURE_2, STRUCTURE_1, STRUCTURE_3, STRUCTURE_4),
    success="win",
    failure="loss",
)
