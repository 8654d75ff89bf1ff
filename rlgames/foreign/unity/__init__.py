"""Driving Unity players: the Udacity build (API-4), and modern ML-Agents builds."""
