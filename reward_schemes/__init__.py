"""Reward schemes: what a learner is paid for the events that a game reports."""

from reward_schemes.scheme import Catalog, Events, RewardScheme, SchemeError

__all__ = ["Catalog", "Events", "RewardScheme", "SchemeError"]
