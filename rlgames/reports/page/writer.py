"""The report: one HTML file that holds its script, its data and its videos."""

import base64
import datetime
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from rlgames.core.errors import UserError
from rlgames.core.privacy import shareable
from rlgames.reports.comparison import Comparison, gather
from rlgames.reports.page.audits import audit_section
from rlgames.reports.page.comparisons import comparison_section
from rlgames.runs.outputs import output_file

TEMPLATES = Path(__file__).with_name("templates")


def write_report(
    choices: Sequence[Any],
    path: Path,
    title: str | None = None,
    videos: bool = True,
    named: Mapping[str, Any] | None = None,
    tell: Callable[[str], None] = lambda doing: None,
) -> list[str]:
    """Write it, and return its notes on what is missing. `named` is as for a `SavedRun`."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"cannot write {path}: the name should end in .html")
    parts = gather(choices, named or {})
    with output_file(path, ".html") as temporary:
        sections = [
            comparison_section(part, videos, tell)
            if isinstance(part, Comparison)
            else audit_section(part, videos)
            for part in parts
        ]
        setups = [each for part in parts if isinstance(part, Comparison) for each in part.setups]
        page = _page(title, shareable(sections, [each.settings for each in setups]))
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return [note for section in sections for note in section["notes"]]


def _page(title: str | None, sections: list[dict[str, Any]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and keys unsorted
    charted = any(section["kind"] == "comparison" for section in sections)
    alone = len(sections) == 1 and not title
    return templates.get_template("report.html").render(
        title=title or (sections[0]["title"] if alone else "Reinforcement learning results"),
        alone=alone,
        sections=sections,
        date=datetime.date.today(),
        version=version("rlgames"),
        style=(TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=(TEMPLATES / "report.js").read_text(encoding="utf-8"),
        plotly=get_plotlyjs() if charted else "",
    )
