"""Where the audit finds this."""

from rlgames.core.interrupts import deferred_interrupts

__all__ = ["deferred_interrupts"]
