"""Rewards for Banana."""

from reward_schemes.scheme import Catalog, RewardScheme

PLAIN = RewardScheme(
    "plain", {"yellow": 1, "blue": -1}, description="The score: +1 a yellow banana, -1 a blue."
)

CATALOG = Catalog(
    events={"yellow": "Yellow bananas eaten.", "blue": "Blue bananas eaten."},
    gauges={"nearness": "1 - distance / 50 to the nearest yellow banana on a ray; 0 with none."},
    schemes=(
        PLAIN,
        PLAIN.extend("clipped", clip=1, description="Plain, with each step held within ±1."),
        RewardScheme("yellow-only", {"yellow": 1}, description="Blue bananas cost nothing."),
        PLAIN.extend(
            "potential",
            potential={"nearness": 0.5},
            description="Plain, shaped toward the nearest visible yellow banana.",
        ),
    ),
)
