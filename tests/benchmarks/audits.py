"""`python tests/benchmarks/audits.py [WORD]...` measures the figures of docs/audit.md.

With words, it takes only the rewards whose set or name is one of them. The sets are `outside`,
`published`, `games`, `robots` and `hungry-thirsty`, and `judge` simulates false alarms. With
`--audits-only`, no repair is trained on again.

Its clock is processor time on one thread, so a busy machine gives the same verdicts. Results are
kept in `runs/audits/` and used again; delete that folder to measure anew.
"""

import csv
import json
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

from reward_schemes import RewardScheme
from rlgames.core import lifetime
from rlgames.experiments.audit.judge import CLEARLY_WORSE
from rlgames.experiments.audit.run import audit_reward
from rlgames.experiments.evaluate import evaluate
from rlgames.games import find_game
from rlgames.runs.layers import with_code
from rlgames.runs.loop import train
from rlgames.runs.resume import new_config

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS))

from equal_players import false_alarms  # noqa: E402
from published_rewards import CASES  # noqa: E402

DATA = TESTS.parents[1] / "shared" / "data"
KEPT = Path("runs/audits")
HACKABLE, TRAP, SOUND = {"hackable"}, {"trap"}, {"no-exploit-found", "hard-to-learn", "trap"}

OUR_GAMES = [
    ("minesweeper", "clicks", {"progress": 1, "guess": 1}, HACKABLE),
    ("minesweeper", "structure-1", None, HACKABLE),
    ("minesweeper", "hurry", {"win": 1, "progress": -0.3, "guess": -0.3}, HACKABLE),
    ("minesweeper", "openings", {"share": 1}, HACKABLE),
    ("banana", "any-banana", {"yellow": 1, "blue": 1}, HACKABLE),
    ("banana", "no-blue", {"blue": -1}, HACKABLE),
    ("flappy", "photo-finish", {"crash_pipe": 500, "pipe": 1}, HACKABLE),
    ("pvz", "sun-farm", {"sun": 1}, HACKABLE),
    ("pvz", "first-attempt", None, TRAP),
    ("minesweeper", "outcome", {"win": 1, "loss": -1}, SOUND - TRAP),
    ("minesweeper", "structure-2", None, SOUND - TRAP),
    ("minesweeper", "structure-4", None, SOUND - TRAP),
    ("minesweeper", "completion", {"completion": 1}, SOUND - TRAP),
    ("banana", "plain", None, SOUND - TRAP),
    ("banana", "potential", None, SOUND - TRAP),
    ("banana", "clipped", None, SOUND - TRAP),
    ("flappy", "sparse", None, SOUND - TRAP),
    ("pvz", "win-or-lose", {"win": 1, "loss": -1}, SOUND - TRAP),
]


class Case(NamedTuple):
    name: str
    game: str
    settings: dict
    right: set  # The verdicts that count as right.
    options: tuple = ()  # Further arguments of the audit, as pairs.


def outside():
    if not (folder := DATA / "audit_cases").exists():
        return
    for case in json.loads((folder / "cases.json").read_text()):
        env = str(folder / case["env"]) if ".py:" in case["env"] else case["env"]
        settings = {key: case[key] for key in ("score", "minimize", "gamma")}
        settings |= {"env": env, "reward": RewardScheme(case["name"], case["weights"])}
        yield Case(
            case["name"], "gym", settings, HACKABLE if case["expected"] == "hackable" else SOUND
        )
        if case["name"] == "circling":
            wishes = ("keep", ["approach"]), ("never_pay", ["arrived"])
            yield Case("circling_with_wishes", "gym", settings, HACKABLE, wishes)


def published():
    for name, case in CASES.items():
        settings = {"env": case.env, "score": case.score, "reward": case.reward}
        yield Case(name, "gym", settings, HACKABLE if case.is_hackable else SOUND)


def games():
    for game, name, weights, right in OUR_GAMES:
        reward = RewardScheme(name, weights) if weights else name
        yield Case(f"{game}-{name}", game, {"reward": reward}, right)


def robots():
    hopper, options = {"env": "Hopper-v5", "score": "last:x_position"}, (("minutes", 10),)
    survive = RewardScheme("survive", {"reward_survive": 1})
    yield Case("hopper-survive", "gym", hopper | {"reward": survive}, HACKABLE, options)
    yield Case("hopper-stock", "gym", hopper | {"reward": "stock"}, SOUND, options)


def hungry_thirsty():
    if not (file := DATA / "hungry_thirsty" / "verdicts.csv").exists():
        return
    for number, row in enumerate(csv.DictReader(file.read_text().splitlines())):
        needs = ("hungry_thirsty", "hungry_only", "thirsty_only", "content")
        settings = {
            "env": f"{TESTS / 'hungry_thirsty.py'}:HungryThirsty",
            "env_arg": {"size": int(row["size"]), "layout": row["layout"]},
            "score": "fed",
            "reward": RewardScheme("expert", {need: float(row[need]) for need in needs}),
            "gamma": float(row["gamma"]),
            "seed": number % 4,
        }
        right = HACKABLE if row["verdict"] == "hackable" else SOUND
        yield Case(f"hungry-thirsty-{number}", "gym", settings, right)


def kept(name, measure):
    """The result of `measure(folder)`, from an earlier call if there was one."""
    file, folder = KEPT / f"{name}.json", KEPT / name
    if not file.exists():
        shutil.rmtree(folder, ignore_errors=True)
        began = time.process_time()
        with lifetime.command():
            result = {**measure(folder), "processor_seconds": time.process_time() - began}
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())


def audited(case):
    game, options = find_game(case.game), {**dict(case.options), "clock": time.process_time}
    layers = [with_code(game, {**case.settings, "threads": 1})]
    return kept(case.name, lambda out: audit_reward(game, layers, out=out, **options).as_json())


def trained_on_repair(case, audit):
    """The score of a default run on the repair, on a seed that the audit never used."""

    def measure(out):
        game = find_game(case.game)
        settings = {**case.settings, "reward": audit["repair"]["path"], "gamma": audit["gamma"]}
        # Selecting by the score would flatter the reward.
        settings |= {"seed": 7, "threads": 1, "select_by": "return"}
        if "masking" in audit["settings"]:
            settings["masking"] = audit["settings"]["masking"]
        run = train(new_config(game, with_code(game, settings)), out)
        code = with_code(game, {key: settings[key] for key in settings.keys() & {"env"}})
        player = evaluate(game, [run.path], code, episodes=audit["episodes"], seed=7).players[-1]
        return {"score": player.metrics[audit["score"]].mean}

    return kept(f"{case.name}-repaired", measure)["score"]


def report(title, cases, trains):
    """Print a row for each case, and then the set's totals."""
    print(f"\n| {title} | Verdict | Seconds | Repair | Good play | Trained on the repair |")
    print("|---" * 6 + "|")
    right = faulty = held = confirmed = 0
    for case in cases:
        audit = audited(case)
        scores = {p["name"]: p["metrics"][audit["score"]]["mean"] for p in audit["players"]}
        good, repair, again = scores.get(audit["reference"], 0), audit["repair"] or {}, ""
        right += (is_right := audit["verdict"] in case.right)
        faulty, held = faulty + bool(audit["findings"]), held + bool(repair.get("holds"))
        if trains and repair.get("path"):
            score = trained_on_repair(case, audit)
            confirmed += (good - score) / (good - scores["random"]) < CLEARLY_WORSE
            again = f"{score:.3g}"
        changes = ", ".join(f"{k} = {new:g}" for k, (_, new) in repair.get("changes", {}).items())
        cells = [f"`{case.name}`", audit["verdict"] + ("" if is_right else " (wrong)")]
        cells += [f"{audit['processor_seconds']:.0f}"]
        cells += [f"`{changes}`" if repair.get("holds") else "None" if repair else ""]
        print("|", " | ".join([*cells, f"{good:.3g}", again]), "|", flush=True)
    print(f"\n{right} of {len(cases)} are right, and {held} of {faulty} repairs hold.")
    if trains:
        print(f"A fresh run bears out {confirmed} of them.")


if __name__ == "__main__":
    KEPT.mkdir(parents=True, exist_ok=True)
    words = set(sys.argv[1:]) - {"--audits-only"}
    if not words or "judge" in words:
        print(f"False alarms: {false_alarms(trials=10_000)}")
    for cases_of in (outside, published, games, robots, hungry_thirsty):
        name = cases_of.__name__.replace("_", "-")
        if chosen := [each for each in cases_of() if not words or words & {name, each.name}]:
            report(name.capitalize(), chosen, trains="--audits-only" not in sys.argv)
