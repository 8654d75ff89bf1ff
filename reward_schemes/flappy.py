"""Rewards for Flappy Bird."""

from reward_schemes.scheme import Catalog, RewardScheme

STOCK = RewardScheme(
    "stock",
    {"alive": 0.1, "pipe": 1, "above": -0.5, "crash": -1},
    description="The rewards of flappy-bird-gymnasium.",
)
SPARSE = RewardScheme("sparse", {"pipe": 1, "crash": -1}, description="Pipes and the crash only.")

CATALOG = Catalog(
    # A frame is exactly one of the first four.
    events={
        "crash": "Frames on which the bird hits a pipe or the ground.",
        "above": "Other frames on which it is above the screen.",
        "pipe": "Other frames on which it passes a pipe.",
        "alive": "All other frames.",
        "crash_pipe": "Pipes passed on the very frame of a crash. They count in the score.",
        "flap": "Flaps, also those too far above the screen to lift the bird.",
        "near_miss": "Frames close to a lip, each counted from 0 at 12 px away to 1 at a touch.",
    },
    failure="crash",
    gauges={"alignment": "1 at the height of the next gap's centre, falling to 0 at 200 px off."},
    schemes=(
        STOCK,
        SPARSE,
        SPARSE.extend(
            "near-miss",
            weights={"near_miss": -0.25},
            description="Sparse, and flying close to a pipe costs.",
        ),
        SPARSE.extend(
            "light-near-miss",
            weights={"near_miss": -0.1},
            description="Sparse, and flying close to a pipe costs a little.",
        ),
        RewardScheme(
            "survival",
            {"alive": 0.1, "pipe": 0.1, "above": 0.1},
            description="The same for every frame survived, and nothing else.",
        ),
        STOCK.extend(
            "potential", potential={"alignment": 2}, description="Stock, shaped toward the gap."
        ),
    ),
)
