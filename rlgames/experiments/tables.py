"""Results as data frames and CSV files."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from rlgames.core.statistics import Estimate

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def metric_columns(metrics: Mapping[str, Estimate]) -> dict[str, float | None]:
    columns: dict[str, float | None] = {}
    for name, value in metrics.items():
        columns |= {name: value.mean, f"{name}_low": value.low, f"{name}_high": value.high}
        if value.lower_bound:
            columns[f"{name}_is_lower_bound"] = True
    return columns


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    words = {
        name: column.map(as_text) for name, column in table.select_dtypes(exclude="number").items()
    }
    table.assign(**words).rename(columns=as_text).to_csv(path, index=False)
