"""Short names for content."""

import hashlib
from pathlib import Path


def digest(content: bytes | str | Path, length: int = 12) -> str:
    """The first `length` hexadecimal digits of its SHA-256. A path stands for its file."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:length]
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:length]
