"""Files that are whole or absent: safetensors with a checked header, written aside and renamed."""

import json
import logging
import os
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlgames.core.errors import UserError

FORMAT_VERSION = 3

Arrays = dict[str, np.ndarray]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write {path}: it is a {'folder' if path.is_dir() else 'device'}")
    target = path.resolve()  # through a link, not over it
    temporary = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        temporary.touch()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def unless_locked() -> Iterator[None]:
    """For a file that can be written again later. On Windows, an open file cannot be replaced."""
    try:
        yield
    except PermissionError as error:
        name = error.filename2 or error.filename
        logging.getLogger(__name__).warning(f"{name} was not updated. Is it open in a program?")


def write_arrays(path: Path, kind: str, header: Mapping[str, Any], arrays: Arrays) -> None:
    # safetensors reads an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"kind": kind, "format_version": FORMAT_VERSION, **header}
    metadata = {"rlgames": json.dumps({**header, "checksum": _checksum(header, arrays)})}
    with replacing(path) as temporary:
        permissions = temporary.stat().st_mode
        try:
            save_file(arrays, temporary, metadata)
        except SafetensorError as error:
            raise UserError(f"cannot write {path}: {error}") from None
        temporary.chmod(permissions)


def is_safetensors(path: Path) -> bool:
    """By its name, or by the JSON header that follows eight bytes of length."""
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[8:] == b"{"


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("rlgames")
            if text is None:
                raise UserError(f"{path} is not an rlgames {kind}")
            header = json.loads(text)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is damaged or not an rlgames {kind} ({error})") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}") from None
    if header.get("format_version", 0) > FORMAT_VERSION:
        raise UserError(f"{path} was saved by a newer rlgames; upgrade to open it")
    if header.pop("checksum", None) != _checksum(header, arrays):
        raise UserError(f"{path} is damaged: its content does not match its checksum")
    if header["kind"] != kind:
        raise UserError(f"{path} is a {header['kind']}, not a {kind}")
    return header, arrays


def _checksum(header: Mapping[str, Any], arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(f"{name}{arrays[name].shape}".encode(), checksum)
        checksum = zlib.crc32(as_bytes(arrays[name]).data, checksum)
    return checksum


def as_bytes(array: np.ndarray) -> np.ndarray:
    """How a record array is stored, since safetensors has no such type."""
    return array.reshape(-1).view(np.uint8)


def by_field(records: np.ndarray) -> Arrays:
    """A record array by name, which stays readable when a game gains an event."""
    return {name: records[name] for name in records.dtype.names or ()}


def fill_fields(records: np.ndarray, fields: Arrays) -> np.ndarray:
    for name in fields.keys() & by_field(records).keys():
        records[name] = fields[name]
    return records


def nest(**parts: Arrays) -> Arrays:
    """Several groups of arrays as one, each name under its group's prefix."""
    return {
        f"{prefix}.{name}": array for prefix, part in parts.items() for name, array in part.items()
    }


def part(arrays: Arrays, prefix: str) -> Arrays:
    """One group of a `nest`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
