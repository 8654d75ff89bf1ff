"""The reward schemes of the Plants vs. Zombies report."""

from reward_schemes.scheme import Catalog, RewardScheme

WAVE_BONUS = RewardScheme(
    "wave-bonus",
    {"kill": 100, "hit": 5, "sun": 2, "wave": 30, "eaten": -10, "lane_waste": -25, "loss": -300},
    description="The report's main scheme: dense, with a bonus for each wave and none for the win.",
)

CATALOG = Catalog(
    events={
        "win": "The last zombie dies.",
        "loss": "A zombie reaches the house.",
        "kill": "Zombies killed.",
        "hit": "Peas that hit.",
        "damage": "Health taken from zombies, by peas and explosions.",
        "wave": "Waves whose last zombie dies.",
        "sun": "Drops of 50 sun from Sunflowers.",
        "sky_sun": "Drops of 50 sun from the sky, which come whatever the player does.",
        "planted": "Plants planted.",
        "planted_sunflower": "Sunflowers planted.",
        "planted_peashooter": "Peashooters planted.",
        "planted_wall_nut": "Wall-nuts planted.",
        "planted_snow_pea": "Snow Peas planted.",
        "planted_cherry_bomb": "Cherry Bombs planted.",
        "planted_repeater": "Repeaters planted.",
        "planted_potato_mine": "Potato Mines planted.",
        "eaten": "Plants eaten.",
        "lane_waste": "Non-shooters planted in a row that holds a zombie (the report's rule).",
        "idle_shooter": "Shooters planted in a row that holds none (its code's rule).",
        "living": "Living zombies, summed over ticks.",
        "tick": "Ticks that pass.",
    },
    success="win",
    failure="loss",
    gauges={"distance": "The mean column of the living zombies; 9 with none."},
    schemes=(
        WAVE_BONUS,
        RewardScheme("sparse", {"win": 20_000, "loss": -300}, description="The result only."),
        RewardScheme(
            "kill-penalty",
            {"kill": 100, "eaten": -10, "living": -0.05, "loss": -300},
            description="Kills pay, and each living zombie costs on every tick.",
        ),
        WAVE_BONUS.extend(
            "time-penalty", weights={"tick": -0.01}, description="Wave Bonus, and time costs."
        ),
        WAVE_BONUS.extend(
            "potential",
            potential={"distance": 1},
            description="Wave Bonus, shaped toward keeping zombies far from the house.",
        ),
        RewardScheme(
            "first-attempt",
            {"eaten": -50, "loss": -200},
            description="Penalties only. Under it, the report's agent learned to plant nothing.",
        ),
    ),
)
