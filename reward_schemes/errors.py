"""The error that a faulty reward raises."""


class SchemeError(ValueError):
    """A reward scheme that cannot be used as written."""
