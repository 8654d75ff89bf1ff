"""Ranges of a setting, as `LOW..HIGH`, and the scale on which each is searched."""

import math
import re
from dataclasses import dataclass
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.settings import LARGEST_NUMBER
from rlgames.runs.layers import parse_value

_RANGE = re.compile(r"\s*([+-]?\.?\d[^:/\\]*?)\.\.([^:/\\]*)(?::(\w*))?\s*")
_WIDE = 10 * (1 - 1e-9)  # the ratio of the ends from which a range is logarithmic


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    origin: int | None = None  # if logarithmic, in the distance from this number
    whole: bool = False

    def at(self, share: float) -> float:
        """The value at a share of the way up. It has few digits, so that it can be retyped."""
        margin = 0.5 if self.whole else 0.0  # so that the ends get their full share
        low, high = self.low - margin, self.high + margin
        if self.origin is None:
            value, size = low + share * (high - low), high - low
        else:
            distance = (low - self.origin) * ((high - self.origin) / (low - self.origin)) ** share
            value, size = self.origin + distance, min(abs(distance), high - low)
        value = round(value, 2 - math.floor(math.log10(size)))
        value = min(max(value, self.low), self.high)
        return round(value) if self.whole else float(value)

    @property
    def typed(self) -> str:
        """As `parse_range` takes it, with its scale if that does not follow from its ends."""
        ends = f"{self.low!r}..{self.high!r}"
        if (plain := parse_range(ends)) and plain.origin == self.origin:
            return ends
        return f"{ends}:linear" if self.origin is None else f"{ends}:log"

    def __str__(self) -> str:
        scales = {None: "linear", 0: "logarithmic", 1: "logarithmic in the distance from 1"}
        kind = f"whole numbers, {scales[self.origin]}" if self.whole else scales[self.origin]
        return f"{self.low:.12g} to {self.high:.12g}, {kind}"


def parse_range(text: Any) -> Range | None:
    """From `LOW..HIGH`, perhaps with `:log` or `:linear`. Anything else, as a path, is no range."""
    if not (match := isinstance(text, str) and _RANGE.fullmatch(text)):
        return None
    low, high, scale = parse_value(match[1]), parse_value(match[2]), match[3]
    numbers = all(type(end) in (int, float) and abs(end) <= LARGEST_NUMBER for end in (low, high))
    if not numbers or "..." in text or scale not in (None, "log", "linear"):
        raise UserError(
            f"'{text}' should be one range of numbers: LOW..HIGH, LOW..HIGH:log or LOW..HIGH:linear"
        )
    if low >= high:
        raise UserError(f"the range '{text}' should go from a lower number to a higher one")
    one_sign = low > 0 or high < 0
    if scale == "log" and not one_sign:
        raise UserError(f"the range '{text}' cannot be logarithmic, because it includes 0")
    if scale is None and 0.5 <= low < high < 1 and (1 - low) / (1 - high) >= _WIDE:
        return Range(low, high, 1)  # as for a discount, where the horizon is what matters
    wide = scale is None and one_sign and max(high / low, low / high) >= _WIDE
    return Range(low, high, 0 if wide or scale == "log" else None)
