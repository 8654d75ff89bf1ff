"""Reward schemes: what a learner is paid for the events that a game reports."""

from reward_schemes.errors import SchemeError
from reward_schemes.scheme import Catalog, Events, RewardScheme

__all__ = ["Catalog", "Events", "RewardScheme", "SchemeError"]
