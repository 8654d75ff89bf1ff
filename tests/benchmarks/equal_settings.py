"""Steps a second under Banana's `report` settings, for our DQN and the peers'."""

from measurements import measured
from pages import show
from race import Entry, rate

ROUNDS = 3
REPORT = {"preset": "report"}
USERS = REPORT | {"network": "users_network:small_network"}
QUANTILES = REPORT | {"quantiles": 32}


def _peer(library, name, settings):
    return Entry(name, "banana", settings, {"library": library}, builder="like_ours")


# Each case lists its entries, with the steps for which each is timed.
CASES = [
    [
        (Entry("rlgames", "banana", REPORT), 1_500_000),
        (Entry("rlgames, `compiled=false`", "banana", REPORT | {"compiled": False}), 20_000),
        (_peer("sbx", "SBX DQN", REPORT), 100_000),
        (_peer("sb3", "SB3 DQN", REPORT), 30_000),
    ],
    [
        (Entry("A user's network: rlgames", "banana", USERS), 100_000),
        (_peer("sb3", "A user's network: SB3 DQN", USERS), 30_000),
    ],
    [
        (Entry("32 quantiles: rlgames", "banana", QUANTILES), 50_000),
        (_peer("sb3", "32 quantiles: SB3 QRDQN", QUANTILES), 15_000),
    ],
]


def equal_settings(anew):
    headers = ("Banana, `report` settings", "Steps/s", "Times SBX", "Times SB3", "Peak memory")
    show(headers, [row for case in CASES for row in _rows(case, anew)])


def _rows(case, anew):
    turns = {entry.name: [] for entry, _ in case}
    # The machine's speed wanders, so the entries take turns.
    for turn in range(1, ROUNDS + 1):
        for entry, steps in case:
            label = f"{entry.name}, equal settings, turn {turn}"
            turns[entry.name].append(measured(label, entry.side in anew, rate, entry, steps))
    middle = {
        name: sorted(results, key=lambda result: result["rate"])[ROUNDS // 2]
        for name, results in turns.items()
    }
    peers = {entry.peer["library"]: middle[entry.name]["rate"] for entry, _ in case if entry.peer}
    for name, result in middle.items():
        speed = result["rate"]
        ratios = [f"{speed / peers[each]:.1f}" if each in peers else "" for each in ("sbx", "sb3")]
        yield name, f"{speed:,.0f}", *ratios, result["peak"]
