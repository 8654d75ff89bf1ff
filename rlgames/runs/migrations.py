"""Files of earlier formats, brought to the current one as they are read."""

import ast
import re
from pathlib import Path
from typing import Any

import numpy as np

from rlgames.core.metrics import TERM
from rlgames.core.storage import Arrays, nest, read_arrays

Table = dict[str, Any]

_OF_LABELS = ("exact_odds", "dense_rewards", "caution")

# Format 1 kept totals and log rows by position: each game's events, and its metrics.
_EVENTS_1 = {
    "banana": "yellow blue nearness_before nearness_after",
    "flappy": "crash above pipe alive crash_pipe alignment_before alignment_after",
    "minesweeper": "win loss progress guess reopen share completion",
    "pvz": "win loss kill hit damage wave sun sky_sun planted eaten lane_waste idle_shooter living "
    "tick distance_before distance_after",
}
_METRICS_1 = {
    "banana": "score return",
    "flappy": "pipes pipes_per_crash capped return",
    "minesweeper": "win_rate completion return",
    "unmasked": "win_rate completion return capped",
    "pvz": "win_rate kills ticks waves return",
    "endless": "waves kills ticks win_rate return",
}


def agent_by_labels(table: Table) -> Table:
    """The switch `dense_labels` chooses between the agents `dqn` and `labelled`."""
    switch = table.get("dense_labels")
    chooses = table.get("agent") in ("dqn", "labelled", "imitation")
    if not isinstance(switch, bool) or (switch and not chooses):
        return table
    dropped = ("dense_labels", *(() if switch else _OF_LABELS))
    agent = "labelled" if switch else "dqn" if chooses else table["agent"]
    return {**{key: table[key] for key in table if key not in dropped}, "agent": agent}


def migrate_config_file(path: Path, table: Table) -> Table:
    """A run's `config.toml` of format 1 had the names of code terms in a comment."""
    text = path.read_text(encoding="utf-8-sig")
    if names := re.search(r"^# Reward terms computed by code: (.+)", text, re.MULTILINE):
        table["reward"]["code"] = list(ast.literal_eval(f"{names[1]},"))
    return agent_by_labels(table) if "agent" in table else table


def read_saved(path: Path, kind: str) -> tuple[Table, Arrays]:
    header, arrays = read_arrays(path, kind)
    if header["format_version"] == 1:
        config = header["config"] = agent_by_labels(header["config"])
        config["reward"] |= {"code": header["reward_code"]} if header["reward_code"] else {}
        arrays = _checkpoint_1(config, arrays) if kind == "checkpoint" else arrays
    if header["format_version"] <= 2 and kind == "checkpoint":
        # Every run selected its policy by the highest score, and no validation was ever put off.
        arrays |= {"best_criterion": arrays["best_score"], "validation_due": np.array(False)}
        arrays |= {"confirmed_score": np.array(np.nan), **_for_background_updates(arrays)}
    return header, arrays


def _for_background_updates(arrays: Arrays) -> Arrays:
    """Up to format 2, a DQN's networks had no copies, and no priority waited for a step."""
    added: Arrays = {}
    for dqn in ("learner", "learner.ddqn"):
        if f"{dqn}.online.weights" in arrays:
            added[f"{dqn}.actor"] = arrays[f"{dqn}.online.weights"]
            added[f"{dqn}.new_error_slots"] = np.zeros(0, np.int64)
            added[f"{dqn}.new_errors"] = np.zeros(0, np.float32)
    if "learner.ddqn.target" in arrays:
        added["learner.teacher"] = arrays["learner.ddqn.target"]
    return added


def _checkpoint_1(config: Table, arrays: Arrays) -> Arrays:
    def by_name(key: str, names: str) -> Arrays:
        table = arrays.pop(key).view(np.float64).reshape(-1, len(names.split()))
        return dict(zip(names.split(), table.T, strict=True))

    def with_terms(totals: Arrays) -> Arrays:
        """It summed no terms, so these are unknown for the steps that it has counted."""
        reward = config["reward"]
        terms = [f"potential {gauge}" for gauge in reward.get("potential", ())]
        terms += reward.get("code", ())
        if "clip" in reward:
            terms.append("clipping")
        return totals | {TERM + term: np.where(totals["steps"], np.nan, 0) for term in terms}

    totals = f"{_EVENTS_1[config['game']]} elapsed terminated truncated steps return"
    game = "endless" if config.get("endless") else config["game"]
    metrics = _METRICS_1[game if config.get("masking", True) else "unmasked"]
    rows = by_name("log.rows", f"steps episodes seconds {metrics} length loss epsilon validation")
    recent, stretch = by_name("log.recent", totals), by_name("log.stretch", totals)
    episodes = {"clocks": np.zeros((0, 2), np.int64)}
    log = nest(rows=rows, recent=with_terms(recent), stretch=with_terms(stretch), episodes=episodes)
    arrays |= nest(log=log)
    if "rollout.sums" in arrays:  # an external game keeps no episodes
        arrays |= nest(rollout=nest(totals=with_terms(by_name("rollout.sums", totals))))
        arrays["rollout.previous_actions"] = arrays.pop("rollout.arrivals")
        arrays["rollout.plans"] = np.zeros_like(arrays["rollout.masks"])
        arrays["rollout.memories"] = np.zeros(config["envs"], np.uint8)
        arrays["rollout.keys"] = arrays.pop("rollout.luck")
    for key in [key for key in arrays if key.endswith(".priorities")]:
        slots = len(arrays[key]) if config["reward"].get("potential") else 0
        # Its stored rewards have their shaping in them already.
        arrays[key.replace("priorities", "potentials")] = np.zeros(slots, np.float32)
    return arrays
