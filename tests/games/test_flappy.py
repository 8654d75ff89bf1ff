import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from reward_schemes.flappy import STOCK
from rlgames.core.player import ExploringPlayer
from rlgames.drawing import canvas
from rlgames.games.flappy import GAME
from rlgames.games.flappy.art import paint
from rlgames.games.flappy.centring import BAND_ROWS, BANDS, CELLS, CentredView, bird_row
from rlgames.games.flappy.network import PixelNetwork
from rlgames.games.flappy.options import Architecture, Options
from rlgames.games.flappy.rules import HEIGHT, STATE, WIDTH
from rlgames.games.flappy.scripted import Planner
from rlgames.games.flappy.silhouette import bird_pose
from rlgames.games.flappy.simulator import FlappySimulator
from rlgames.games.flappy.vision import KEPT_ROWS, SIDE, mask_of
from rlgames.nn.networks import NetworkSpec
from rlgames.runs.trainer import Trainer
from support import ROOT, rollout_of, seeds, simulator_of, tiny, tiny_options, totals_of


class PaintedSimulator(FlappySimulator):
    """Our game, seen through painted frames and the full vision pipeline."""

    def see(self, state):
        frame, masks = canvas.new_frame((WIDTH, HEIGHT)), []
        for game in state:
            paint(frame, game, self.options.background)
            masks.append(mask_of(canvas.pixels(frame)))
        return np.array(masks)


@pytest.fixture
def third_party():
    return pytest.importorskip("flappy_bird_gymnasium")


@pytest.mark.parametrize("style", ["planner", "sloppy", "always", "never"])
def test_frame_by_frame_against_the_third_party_game(third_party, style):
    simulator = simulator_of("flappy", frames_per_decision=1, max_pipes=12)
    player = ExploringPlayer(Planner(1), 0.02 * (style == "sloppy"))
    for seed in range(12 if style == "sloppy" else 2):
        theirs = third_party.FlappyBirdEnv(use_lidar=False, score_limit=12)
        theirs.reset(seed=seed)
        rollout, over = rollout_of(simulator, 1, seed=seed, reward=STOCK), False
        while not over:
            turn = rollout.turn()
            turn.state["gap_y"] = [pipe["y"] - 100 for pipe in theirs._lower_pipes]
            action = {"always": 1, "never": 0}.get(style, player.act(turn)[0])
            _, reward, crashed, capped, info = theirs.step(action)
            step, over = rollout.step(np.array([action])), crashed or capped
            ours, events = (step.final_states if over else turn.state)[0], step.transition.events[0]
            assert (step.transition.rewards[0], events["terminated"]) == (reward, crashed)
            assert events["truncated"] == (capped and not crashed)
            assert (ours["y"], ours["angle"]) == (theirs._player_y, theirs._player_rot)
            assert ours["pipe_x"] == pytest.approx([pipe["x"] for pipe in theirs._lower_pipes])
            assert ours["score"] == info["score"]
        assert GAME.metrics(Options())[0].value(step.totals) == info["score"]


def masks_beside_silhouettes(simulator):
    direct, rollout = simulator_of("flappy"), rollout_of(simulator, 1)
    for _ in range(90):
        turn = rollout.turn()
        state = np.array([tuple(turn.state[0])[: len(STATE)]], STATE)
        yield turn.observations[0].astype(int), direct.see(state)[0].astype(int)
        rollout.step(Planner(2).act(turn))


@pytest.mark.parametrize("background", ["day", "night"])
@pytest.mark.parametrize("backend", ["builtin", "gymnasium"])
def test_the_silhouette_is_close_to_the_pipelines_mask(request, backend, background):
    if backend == "gymnasium":
        request.getfixturevalue("third_party")
    options = Options(backend=backend, background=background)
    simulator = PaintedSimulator(options) if backend == "builtin" else GAME.simulator(options)
    for piped, direct in masks_beside_silhouettes(simulator):
        assert abs(piped - direct).mean() < 1  # of 255; the bird alone is worth 1.3
        assert abs(piped - direct)[:, 16:29].sum() < 0.35 * 255 * 36  # a third of the bird


@pytest.mark.parametrize("drawing", ["ours", "varied", "third-party"])
def test_the_bird_is_found_in_the_pixels_also_between_pipes(request, drawing):
    if drawing == "third-party":
        request.getfixturevalue("third_party")
    backend = "gymnasium" if drawing == "third-party" else "builtin"
    options = Options(backend=backend, varied_looks=drawing == "varied")
    rollout = rollout_of(GAME.simulator(options).for_training(), 1)
    for _ in range(90):
        turn = rollout.turn()
        _, y, _ = bird_pose(np.array([tuple(turn.state[0])[: len(STATE)]], STATE)[0])
        assert bird_row(turn.observations[0]) + 0.5 == pytest.approx(y * SIDE / KEPT_ROWS, abs=0.5)
        rollout.step(Planner(2).act(turn))
    assert turn.state["score"][0] >= 3


def test_the_centred_view_is_the_same_at_every_height_and_shows_movement():
    frames = np.zeros((2, 2, SIDE, SIDE), np.uint8)
    for stack, row in zip(frames, (30, 47), strict=True):
        stack[0, row - BAND_ROWS, 18:25] = stack[1, row, 18:25] = 255
        stack[:, row + 9 : row + 20, 50:64] = 255
    high, low = CentredView().precomputed(frames).reshape(2, 2, BANDS, CELLS)
    assert high == pytest.approx(low)
    before, now = high[..., 3]  # the bird's cell
    assert np.flatnonzero(now).tolist() == [BANDS // 2 - 1, BANDS // 2]
    assert before == pytest.approx(np.roll(now, -1))


def test_the_compiled_view_is_the_one_that_is_exported():
    frames = np.random.default_rng(0).integers(256, size=(40, 3, SIDE, SIDE), dtype=np.uint8)
    for row, stack in enumerate(frames):  # from no bird at all to one at the bottom edge
        stack[-1, :, 21] *= abs(np.arange(SIDE) - (2.3 * row - 5)) < 2
    view = CentredView()
    in_torch = view(torch.from_numpy(frames)).numpy()
    assert view.precomputed(frames) == pytest.approx(in_torch, abs=1e-5)


def test_gaps_beyond_the_screen_show_nowhere():
    simulator = simulator_of("flappy")
    state = simulator.start(seeds(1))
    for _ in range(10):
        simulator.step(state, [0])
    other = state.copy()
    other["gap_y"][other["pipe_x"] >= WIDTH] += 10
    assert not np.array_equal(state, other)
    assert np.array_equal(simulator.see(state), simulator.see(other))


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_the_planner_never_crashes(frames):
    totals = totals_of("flappy", "scripted", 16, frames_per_decision=frames, max_pipes=60)
    assert (totals["pipe"] == 60).all()


def test_the_tiled_convolution_is_the_plain_first_layer():
    network = PixelNetwork(Architecture(), NetworkSpec(history=4))
    frames = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8)
    assert torch.allclose(
        network._first_convolution(frames), network.first(frames / 255), atol=1e-5
    )
    assert sum(parameter.numel() for parameter in network.parameters()) == 1_685_154


def test_100_000_transitions_take_under_800_mb():
    config = tiny("flappy", replay_size=100_000)
    replay = Trainer(config, simulator_of("flappy")).learner.replay
    assert sum(getattr(value, "nbytes", 0) for value in vars(replay).values()) < 0.8e9


def test_with_no_crash_pipes_per_crash_is_a_marked_lower_bound(cli):
    command = "evaluate flappy scripted --max-pipes 5 --episodes 4"
    random, scripted = (
        each["metrics"] for each in json.loads(cli(command, "--json").out)["players"]
    )
    assert scripted["capped"]["mean"] == 1
    assert scripted["pipes_per_crash"] == pytest.approx(
        {"mean": 20, "low": 20 / -np.log(0.025), "high": None, "lower_bound": True}
    )
    assert "lower_bound" not in random["pipes_per_crash"]
    assert all(words in cli(command).out for words in ("≥ 20.00", "max_pipes=5", "lower bound"))


def test_training_goes_on_and_resumes_in_the_third_party_game(third_party, cli, trained):
    sizes = f"{tiny_options('flappy')} --set steps=40"
    assert (
        cli("train flappy --backend gymnasium --out there --from", trained("flappy"), sizes).status
        == 0
    )
    assert "80 steps" in cli("train flappy --resume there --steps 80").out
    assert cli("render-video flappy there --seconds 0.5 --overlay -o there.mp4").status == 0


@pytest.mark.parametrize("module", ["flappy_bird_gymnasium", "cv2"])
def test_a_missing_package_is_named_before_any_work(refused, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    (line,) = refused("train flappy --backend gymnasium").splitlines()
    command = line.partition("run: ")[2]
    assert command.startswith("pip install --no-deps flappy-bird-gymnasium")
    assert f"\n{command}\n" in (ROOT / "docs" / "flappy.md").read_text(encoding="utf-8")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("room", "x", "cost"),
    [(12, 57, 0), (9, 57, 0.25), (0, 57, 1), (6, 94, 0.5), (6, 95, 0), (6, 2, 0.5), (6, 1, 0)],
)
@pytest.mark.parametrize("lip", ["upper", "lower"])
def test_a_near_miss_grows_toward_a_lip_from_just_before_a_pipe_to_just_after(room, x, cost, lip):
    simulator = simulator_of("flappy", frames_per_decision=1)
    state = simulator.start(seeds(1))
    state["pipe_x"][0, 0], state["gap_y"][0, 0], state["speed"] = x + 4, 120, -1
    state["y"] = 120 + (room if lip == "upper" else 100 - 24 - room)
    assert simulator.step(state, [0])["near_miss"][0] == pytest.approx(cost)


def test_training_alone_gets_the_zigzag_and_other_looks():
    true, plain = simulator_of("flappy", zigzag=0.7, varied_looks=True), simulator_of("flappy")
    state = plain.start(seeds(2000))
    assert true.start(seeds(2000)).tobytes() == state.tobytes()
    assert np.array_equal(true.see(state[:9]), plain.see(state[:9]))

    gaps = true.for_training().start(seeds(2000))["gap_y"]
    assert np.mean((gaps[:, 1] < 140) != (gaps[:, 2] < 140)) == pytest.approx(0.85, abs=0.03)
    assert set(gaps.ravel()) == set(state["gap_y"].ravel())
    birds = true.for_training().see(state[:50])[:, :80].sum(axis=(1, 2)) / 255
    assert 27 < birds.min() < 32 < 38 < birds.max() < 42  # ours covers 36 pixels


def test_a_run_trains_on_the_harder_game_and_validates_on_the_true_one():
    trainer = Trainer(config := tiny("flappy"), GAME.simulator(config.options))
    assert (trainer.rollout.simulator.zigzag, trainer.simulator.zigzag) == (0.7, 0)
