import numpy as np
import pytest

from reward_schemes.pvz import CATALOG
from rlgames.games.pvz import pieces as p
from rlgames.games.pvz.waves import place_zombie, spawn_zombies
from support import seeds, simulator_of, totals_of

TICKER = simulator_of("pvz", decision_ticks=1, skip_waits=False, starting_sun=1000)


def lawn(*zombies):
    """A game with these zombies, in which no others come."""
    state = TICKER.start(seeds(1))
    for kind, row, x in zombies:
        place_zombie(state[0], kind, row, x)
    state["wave"] = 5
    return state


def play(state, action=p.WAIT, ticks=10_000):
    steps = [TICKER.step(state, [action])[0]]
    while len(steps) < ticks and not (steps[-1]["terminated"] or steps[-1]["truncated"]):
        steps.append(TICKER.step(state, [p.WAIT])[0])
    return {name: np.array(steps)[name].sum() for name in TICKER.event_type.names}


@pytest.mark.parametrize(
    ("plant", "column", "zombie", "expected"),
    [
        (None, 0, p.NORMAL, {"loss": 1, "tick": 713}),
        (p.PEASHOOTER, 0, p.NORMAL, {"kill": 1, "tick": 327, "hit": 7}),
        (p.SNOW_PEA, 0, p.NORMAL, {"kill": 1, "tick": 333, "hit": 7}),
        (p.REPEATER, 0, p.NORMAL, {"kill": 1, "tick": 241, "hit": 10}),
        (p.WALL_NUT, 4, p.NORMAL, {"loss": 1, "tick": 1313}),
        (p.POTATO_MINE, 4, p.BUCKETHEAD, {"kill": 1, "tick": 316, "eaten": 0}),
        (p.PEASHOOTER, 0, p.CONEHEAD, {"loss": 1, "tick": 758, "hit": 14, "eaten": 1}),
    ],
)
def test_exact_cases_of_the_original(plant, column, zombie, expected):
    totals = play(lawn((zombie, 2, 9.0)), p.action_for(plant, 2, column) if plant else p.WAIT)
    assert {name: totals[name] for name in expected} == expected


def test_a_cherry_bomb_reaches_three_rows_and_leaves_its_cell_free():
    spots = [(1, 5.5), (3, 2.5), (2, 5.51), (0, 4.0)]
    state = lawn(*((p.BUCKETHEAD, row, x) for row, x in spots))
    totals = play(state, p.action_for(p.CHERRY_BOMB, 2, 4), ticks=1)
    assert (totals["kill"], totals["damage"], totals["hit"]) == (2, 2600, 0)
    assert TICKER.observe(state).masks[0, p.action_for(p.SUNFLOWER, 2, 4)]


def test_a_vaulter_jumps_one_plant_then_walks():
    state = lawn((p.VAULTER, 0, 5.99))
    play(state, p.action_for(p.WALL_NUT, 0, 5), ticks=31)
    assert state["zombies"]["x"][0, 0] == pytest.approx(4.5 - 0.4)


def test_masks_follow_sun_cells_and_recharge_and_illegal_actions_wait():
    state = lawn((p.NORMAL, 0, 9.0))
    state["sun"] = 110
    play(state, p.action_for(p.WALL_NUT, 1, 1), ticks=1)
    legal = TICKER.observe(state).masks[0, 1:].reshape(7, 45)
    assert legal.sum(axis=1).tolist() == [44, 0, 0, 0, 0, 0, 44]
    assert play(state, p.action_for(p.PEASHOOTER, 0, 0), ticks=1)["planted"] == 0
    assert state["sun"][0] == 60


def test_sun_comes_from_sky_and_sunflowers():
    state = lawn((p.NORMAL, 0, 9.0))
    totals = play(state, p.action_for(p.SUNFLOWER, 1, 0), ticks=600)
    assert (totals["sun"], totals["sky_sun"], state["sun"][0]) == (2, 4, 1000 - 50 + 300)


@pytest.mark.parametrize(
    ("plant", "row", "waste", "idle"),
    [(p.SUNFLOWER, 0, 1, 0), (p.SUNFLOWER, 1, 0, 0), (p.REPEATER, 0, 0, 0), (p.REPEATER, 1, 0, 1)],
)
def test_the_two_lane_wasting_rules(plant, row, waste, idle):
    events = TICKER.step(lawn((p.NORMAL, 0, 9.0)), [p.action_for(plant, row, 0)])
    assert (events["lane_waste"][0], events["idle_shooter"][0]) == (waste, idle)
    assert CATALOG.named("wave-bonus")(events)[0] == -25 * waste


def test_waves_have_their_sizes_times_and_armour():
    state = simulator_of("pvz", difficulty=5).start(seeds(40))
    ticks = []
    for game in state:
        for game["tick"] in range(1, 2100):
            before = game["zombie_count"]
            spawn_zombies(game)
            ticks += [game["tick"]] * (game["zombie_count"] - before)
    zombies = state["zombies"][:, :51]
    assert (state["zombie_count"] == 51).all()
    assert np.bincount(zombies["wave"].ravel()).tolist() == [0, 200, 320, 400, 480, 640]
    delays = np.array(ticks) - (150 + 400 * (zombies["wave"].ravel().astype(int) - 1))
    flags = zombies["kind"].ravel() == p.FLAG
    assert (delays.min(), delays.max(), flags.sum()) == (0, 300, 40)
    assert delays[flags].max() <= 100
    assert delays[~flags].mean() == pytest.approx(150, abs=6)
    last = zombies["kind"][zombies["wave"] == 5]
    assert np.bincount(last, minlength=5)[
        [p.BUCKETHEAD, p.CONEHEAD, p.VAULTER]
    ] / 600 == pytest.approx([0.3, 0.55, 0], abs=0.06)


# Ticks, kills and win rate measured on the original's code, with tolerances for its small samples.
@pytest.mark.parametrize(
    ("player", "options", "original"),
    [
        ("idle", {}, (957, 0, 0)),
        ("random", {"decision_ticks": 1, "starting_sun": 600}, (1301, 6.8, 0)),
        ("random", {"decision_ticks": 1}, (1116, 3.2, 0)),
        ("scripted", {"decision_ticks": 15, "starting_sun": 600}, (2977, 51, 1)),
        (
            "scripted",
            {"decision_ticks": 15, "starting_sun": 600, "difficulty": 10},
            (3201, 44.4, 0.48),
        ),
        ("scripted", {"decision_ticks": 15}, (2922, 43.2, 0.56)),
    ],
)
def test_calibration(player, options, original):
    totals = totals_of("pvz", player, 300, **options)
    assert totals["tick"].mean() == pytest.approx(original[0], rel=0.04)
    assert totals["kill"].mean() == pytest.approx(original[1], rel=0.04, abs=0.7)
    assert totals["win"].mean() == pytest.approx(original[2], abs=0.1)
    assert (totals["wave"][totals["win"] > 0] == 5).all()


def test_the_endless_lawn_falls_even_with_all_the_sun():
    totals = totals_of("pvz", "scripted", 20, endless=True, starting_sun=10_000)
    assert totals["loss"].all()
    assert totals["wave"].mean() > 5


def test_waits_are_skipped_until_something_can_be_planted():
    simulator = simulator_of("pvz", starting_sun=0)
    assert simulator.step(simulator.start(seeds(1)), [p.WAIT])["elapsed"][0] == 150


@pytest.mark.parametrize(
    "option", ["difficulty 11", "difficulty 0", "starting-sun -1", "simulations 1001"]
)
def test_values_out_of_range(refused, option):
    for command in ("train", "evaluate"):
        assert option.split()[0].replace("-", "_") in refused(command, f"pvz --{option}")


def test_mixed_games_are_for_training_alone():
    simulator = simulator_of("pvz", mixed_games=True, difficulty=4)
    true, mixed = (each.start(seeds(2000)) for each in (simulator, simulator.for_training()))
    assert true.tobytes() == simulator_of("pvz", difficulty=4).start(seeds(2000)).tobytes()
    assert np.bincount(mixed["difficulty"]) == pytest.approx([0] + [200] * 10, abs=45)
    assert mixed["endless"].mean() == pytest.approx(0.7, abs=0.04)
