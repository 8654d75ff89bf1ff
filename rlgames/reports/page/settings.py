"""The settings of several players: those that differ, and the rest."""

import json
from collections.abc import Iterable, Sequence

from reward_schemes.files import WEIGHT_TABLES
from rlgames.reports.comparison import differing_keys
from rlgames.reports.saved_run import SavedRun
from rlgames.reports.wording import as_typed, describe_settings
from rlgames.runs.config import Table
from rlgames.runs.results import SetUp
from rlgames.runs.settings import BUDGETS


def settings_tables(players: Sequence[SetUp[SavedRun]]) -> Table:
    tables = [_flat(each.settings) for each in players]
    differing, agents = differing_keys(tables), {table["agent"] for table in tables}

    def of_one_agent(key: str) -> bool:
        """That another agent lacks a setting is no difference worth a row."""
        holders = [table for table in tables if key in table]
        general = key.startswith("reward") or key in (*BUDGETS, "start_from")
        alike = len({json.dumps(table[key]) for table in holders}) == 1
        return alike and not general and {table["agent"] for table in holders} != agents

    def rows(keys: Iterable[str]) -> dict[str, list[str]]:
        return {k: [as_typed(table[k]) if k in table else "-" for table in tables] for k in keys}

    shared = {key: value for key, value in tables[0].items() if key not in differing}
    departures = {key: shared[key] for key in players[0].typical.departures if key in shared}
    return {
        "differing": rows(key for key in differing if not of_one_agent(key)),
        "of_one_agent": rows(filter(of_one_agent, differing)),
        "preset": shared.get("preset"),
        "departures": describe_settings(departures),
        "shared": {key: as_typed(value) for key, value in shared.items()},
    }


def _flat(settings: Table) -> Table:
    """With a row for each part of the reward."""
    reward = settings["reward"]
    flat = {**settings, "reward": reward.get("name")}
    flat |= {f"reward.{key}": reward[key] for key in ("clip", "code", "function") if key in reward}
    for part in WEIGHT_TABLES:
        flat |= {f"reward.{part}.{name}": weight for name, weight in reward.get(part, {}).items()}
    return flat
