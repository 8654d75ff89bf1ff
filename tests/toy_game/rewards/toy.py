from reward_schemes import Catalog, RewardScheme

CATALOG = Catalog(
    events={"step": "Steps taken.", "right": "Right answers."},
    schemes=(RewardScheme("wage", {"step": 1}), RewardScheme("merit", {"right": 1})),
)
