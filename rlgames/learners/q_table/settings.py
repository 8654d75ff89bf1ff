"""The Q-table's settings."""

from typing import ClassVar

from rlgames.core.schedule import Schedule
from rlgames.core.settings import Settings, setting


class QTableSettings(Settings):
    switches: ClassVar = ("symmetry",)

    symmetry: bool = setting(False, "Turned and mirrored positions share a row.", "option", "shape")
    gamma: Schedule = setting(0.9, "Discount for each step.")
    epsilon: Schedule = setting(0.05, "Share of moves that explore.")
    learning_rate: Schedule = setting(0.05, "Alpha: how far a value moves toward its target.")
    memory_limit: float = setting(1, "Most gigabytes that the table may take.", "resumable", gt=0)
