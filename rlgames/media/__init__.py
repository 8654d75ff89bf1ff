"""Windows and videos."""

import rlgames.drawing  # noqa: F401 (before pygame, to silence it)
