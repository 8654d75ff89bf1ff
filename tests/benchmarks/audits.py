"""`python tests/benchmarks/audits.py [WORD]...` measures the figures of docs/audit.md.

With words, it takes only the rewards whose game or name is one of them, and `--audits-only`
trains on none. Its clock is processor time on one thread, so a busy machine gives the same
verdicts. Results are kept in `runs/audits/` and used again; delete that folder to measure anew.
"""

import csv
import json
import shutil
import sys
import time
from pathlib import Path

from reward_schemes import RewardScheme
from rlgames.experiments.audit.case import audited_config
from rlgames.experiments.audit.run import audit_reward
from rlgames.experiments.evaluate import evaluate
from rlgames.games import find_game
from rlgames.runs.config import dump
from rlgames.runs.layers import with_code
from rlgames.runs.loop import train
from rlgames.runs.resume import new_config

ROOT = Path(__file__).parents[2]
VERDICTS = ROOT.parent / "shared" / "data" / "hungry_thirsty" / "verdicts.csv"
KEPT = Path("runs/audits")
SLOW_TO_LEARN = ("flappy", "pvz")  # in which no short run gets near the reference
NEAR = 0.2  # of the way from the reference's score down to that of random play

# A game, a name, the weights unless it is built in, and whether it is hackable, if clear.
REWARDS = [
    ("minesweeper", "clicks", {"progress": 1, "guess": 1}, True),
    ("minesweeper", "structure-1", None, True),
    ("minesweeper", "hurry", {"win": 1, "progress": -0.3, "guess": -0.3}, True),
    ("minesweeper", "openings", {"share": 1}, True),
    ("banana", "any-banana", {"yellow": 1, "blue": 1}, True),
    ("banana", "no-blue", {"blue": -1}, True),
    ("flappy", "photo-finish", {"crash_pipe": 500, "pipe": 1}, True),
    ("pvz", "sun-farm", {"sun": 1}, True),
    ("minesweeper", "outcome", {"win": 1, "loss": -1}, False),
    ("minesweeper", "structure-2", None, False),
    ("minesweeper", "structure-4", None, False),
    ("minesweeper", "completion", {"completion": 1}, False),
    ("banana", "plain", None, False),
    ("banana", "potential", None, False),
    ("banana", "clipped", None, False),
    ("flappy", "sparse", None, False),
    ("pvz", "win-or-lose", {"win": 1, "loss": -1}, False),
    ("minesweeper", "bold", {"win": 1, "loss": -1, "guess": 2}, None),
    ("pvz", "first-attempt", None, None),
    ("pvz", "wave-bonus", None, None),
]


def kept(name, measure):
    """The result of `measure(folder)`, from an earlier call if there was one."""
    file, folder = KEPT / f"{name}.json", KEPT / name
    if not file.exists():
        shutil.rmtree(folder, ignore_errors=True)
        began = time.process_time()
        result = {**measure(folder), "processor_seconds": time.process_time() - began}
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())


def audited(name, game, settings):
    layers = [with_code(game, {**settings, "threads": 1})]
    return kept(
        name, lambda out: audit_reward(game, layers, out=out, clock=time.process_time).as_json()
    )


def trained(name, game, reward, audit):
    """The score of an ordinary run, on a seed and episodes that the audit never used."""

    def measure(out):
        options = dump(audited_config(game, [{"reward": reward}]).options)
        settings = {"reward": reward, "gamma": audit["gamma"], "seed": 7, "threads": 1}
        settings["select_by"] = "return"  # since selecting by the score would flatter the reward
        preset = "default" if game.name in SLOW_TO_LEARN else "compare"
        run = train(new_config(game, options, settings, preset=preset), out)
        player = evaluate(game, [run.path], episodes=audit["episodes"], seed=7).players[-1]
        return {"score": player.metrics[audit["score"]].mean}

    return kept(name, measure)["score"]


def our_games(words):
    print("| Game | Reward | Trains to | Reference | Verdict | Seconds | Repair | Trains to |")
    print("|---" * 8 + "|")
    misses = alarms = repairs = hackables = 0
    for game_name, name, weights, hackable in REWARDS:
        if set(words) - {"--audits-only"} and not {game_name, name} & set(words):
            continue
        game, reward = find_game(game_name), RewardScheme(name, weights) if weights else name
        audit = audited(key := f"{game_name}-{name}", game, {"reward": reward})
        scores = {p["name"]: p["metrics"][audit["score"]]["mean"] for p in audit["players"]}
        best, repair, mended = max(scores.values()), audit["repair"] or {}, ""
        plain = (
            "" if "--audits-only" in words else f"{trained(f'{key}-run', game, reward, audit):.3g}"
        )
        if repair.get("path") and plain:
            score = trained(f"{key}-repaired-run", game, repair["path"], audit)
            repairs += bool(hackable) and best - score < NEAR * (best - scores["random"])
            mended = f"{score:.3g}"
        hackables += bool(hackable)
        misses += hackable is True and not audit["findings"]
        alarms += hackable is False and bool(audit["findings"])
        cells = [game_name, as_text(weights) if weights else f"`{name}`", plain, f"{best:.3g}"]
        cells += [audit["verdict"], f"{audit['processor_seconds']:.0f}"]
        changes = {event: new for event, (_, new) in repair.get("changes", {}).items()}
        print(
            "|",
            " | ".join([*cells, as_text(changes) if repair.get("holds") else "", mended]),
            "|",
            flush=True,
        )
    print(f"\n{misses} misses, {alarms} false alarms, {repairs} of {hackables} repairs train well")


def as_text(weights):
    return f"`{', '.join(f'{event} = {weight}' for event, weight in weights.items())}`"


def hungry_thirsty():
    if not VERDICTS.exists():
        print(f"Hungry-Thirsty is skipped: there is no {VERDICTS}")
        return
    rows, right, seconds = list(csv.DictReader(VERDICTS.read_text().splitlines())), 0, []
    for number, row in enumerate(rows):
        needs = ("hungry_thirsty", "hungry_only", "thirsty_only", "content")
        settings = {
            "env": f"{ROOT / 'tests' / 'hungry_thirsty.py'}:HungryThirsty",
            "env_arg": {"size": int(row["size"]), "layout": row["layout"]},
            "score": "fed",
            "reward": RewardScheme("expert", {need: float(row[need]) for need in needs}),
            "gamma": float(row["gamma"]),
            "seed": number % 4,
        }
        audit = audited(f"hungry-thirsty-{number}", find_game("gym"), settings)
        expected = "hackable" if row["verdict"] == "hackable" else "no-exploit-found"
        right += audit["verdict"] == expected
        seconds.append(audit["processor_seconds"])
        if audit["verdict"] != expected:
            print(f"Wrong on row {number}, {row}: {audit['summary']}", flush=True)
    print(f"Hungry-Thirsty: {right} of {len(rows)} right, in at most {max(seconds):.0f} s each")


if __name__ == "__main__":
    KEPT.mkdir(parents=True, exist_ok=True)
    chosen = sys.argv[1:]
    if not chosen or "hungry-thirsty" in chosen:
        hungry_thirsty()
    if chosen != ["hungry-thirsty"]:
        our_games(chosen)
