"""What the page says of an audit."""

from contextlib import suppress
from pathlib import Path, PureWindowsPath

from rlgames.core.errors import UserError
from rlgames.core.metrics import Metric, total
from rlgames.core.statistics import Estimate
from rlgames.games import all_games
from rlgames.reports.comparison import AUDIT_FILE
from rlgames.reports.page.films import Video
from rlgames.reports.page.scores import Row, score_table
from rlgames.reports.wording import describe_settings, number
from rlgames.runs.config import Table, validated
from rlgames.runs.run_folder import read_json


def audit_section(folder: Path, videos: bool) -> Table:
    """The values that `audit.html` shows of the audit in this folder."""
    keys = "game", "reward", "settings", "gamma", "verdict", "players", "findings", "notes"
    audit = read_json(folder / AUDIT_FILE, *keys)
    players, game = audit["players"][::-1], all_games().get(audit["game"])
    subject = audit["settings"].get("env") or (game.title if game else audit["game"].capitalize())
    for finding in audit["findings"]:
        finding.setdefault("events", [])
        file, finding["video"] = finding["video"], None
        try:
            if videos and file:  # the folder may have moved, even from Windows
                finding["video"] = Video.read(folder / PureWindowsPath(file).name)
        except UserError as error:
            audit["notes"].append(f"{error}.")
    rows = [
        Row(_label(each), {k: Estimate(**v) for k, v in each["metrics"].items()}, _about(each))
        for each in players
    ]
    terms = dict.fromkeys(term for each in players for term in each.get("terms", ()))
    return {
        **audit,
        "kind": "audit",
        "minimize": audit.get("minimize", False),
        "title": f"{subject}: audit of the reward {audit['reward']}",
        "table": score_table(rows, _metrics(audit)) if rows else None,
        "terms": {term: [number(each["terms"].get(term)) for each in players] for term in terms},
        "played_with": describe_settings({**audit["settings"], "gamma": audit["gamma"]}),
    }


def _label(player: Table) -> str:
    return f"{player['role']} ({player['name']})" if player.get("role") else player["name"]


def _about(player: Table) -> str:
    """Audits that were saved by 0.3.0 do not say how many episodes each player played."""
    if "episodes" not in player:
        return player["origin"]
    return f"{player['origin']} Measured in {player['episodes']:,} episodes."


def _metrics(audit: Table) -> list[Metric]:
    """The game's own metrics know which are fractions, so they are used if they need no code."""
    metrics = {name: Metric(name, total(name)) for name in audit["players"][0]["metrics"]}
    game = all_games().get(audit["game"])
    if game and not game.options.marked("code"):
        with suppress(UserError):
            own = game.metrics(validated(game.options, audit["settings"]))
            metrics |= {metric.name: metric for metric in own if metric.name in metrics}
    return list(metrics.values())
