"""Users' own code: finding it by name, and telling it from ours and from libraries."""

import importlib
import itertools
import pickle
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from reward_schemes.scheme import unknown
from rlgames.core.digests import digest
from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.references import Code

_REFERENCE = re.compile(r"(.+\.py|[A-Za-z_][\w.]*):([A-Za-z_<][\w.<>]*)")
_OURS = ("rlgames", "rlgames_cli", "reward_schemes")


# The user's files that this process has imported, by module name. No other process could find
# them by that name, so each worker is handed their sources.
IMPORTED: dict[str, tuple[Path, bytes]] = {}


class WorkerError(Exception):
    """The user's code failed in another process. The message is its traceback."""


def names_code(value: object) -> bool:
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def object_name(reference: str) -> str:
    """The last word of a reference, which serves as a label."""
    return re.split(r"[:.]", reference)[-1]


def outside(value: Any, group: str = "") -> Any:
    """As `Code`: an object, `FILE.py:NAME`, `module:NAME` or an entry point of `group`.

    Any other text stays as it is. This imports, so it must never get what a file says.
    """
    if not isinstance(value, str):
        kind = value if hasattr(value, "__qualname__") else type(value)
        return Code(f"{kind.__module__}:{kind.__qualname__}", value, file_of(kind.__module__))
    if isinstance(value, Code):
        return value
    if names_code(value):
        source, name = value.rsplit(":", 1)
        return Code(value, _find(source, name), file_of(import_users(source).__name__))
    if group and (entry := next(iter(entry_points(group=group, name=value)), None)):
        return Code(entry.value, entry.load())
    return value


def file_of(module: str) -> str | None:
    """Its file, if it is the user's own. A library is known by its name alone."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return file if is_users(module, file) else None


def subclass_of(base: type, code: Code) -> Any:
    kind = code.target
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{code} should be a subclass of rlgames.{base.__name__}")
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        raise UserError(f"{code} needs {', '.join(missing)}")
    return kind


def instance_of(base: type, code: Code, *members: str) -> Any:
    """The object, or one made from the class."""
    thing = code.target if isinstance(code.target, base) else subclass_of(base, code)()
    if missing := [member for member in members if not hasattr(thing, member)]:
        raise UserError(f"{code} needs {', '.join(missing)}")
    return thing


def _find(source: str, name: str) -> Any:
    found = import_users(source)
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise UserError(f"{source}: {unknown('name', attribute, public)}")
        found = getattr(found, attribute)
    return found


def import_users(source: str) -> ModuleType:
    """A file, or a module that is installed or lies in the current folder."""
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser())
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise UserError(f"there is no module named '{source}'") from None


def _import_file(path: Path) -> ModuleType:
    """Once for each content, so that an edit takes effect in a notebook too."""
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    path, source = path.resolve(), path.read_bytes()
    name = f"{path.stem.replace('.', '_')}_{digest(bytes(path) + source, 8)}"
    import_sources({name: (path, source)})
    return sys.modules[name]


def import_sources(files: Mapping[str, tuple[Path, bytes]]) -> None:
    for name, (path, source) in files.items():
        if name in sys.modules:
            continue
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the files beside it
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if package := _package_of(path, source):
            module.__spec__, module.__package__ = ModuleSpec(f"{package}.{name}", None), package
        try:
            with exit_as_error():
                exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        IMPORTED[name] = path, source


def _package_of(path: Path, source: bytes) -> str:
    """The package around a file, made importable, so that the file can import from within it."""
    folders = [*itertools.takewhile(lambda each: (each / "__init__.py").is_file(), path.parents)]
    if not folders and re.search(rb"^\s*from \.", source, re.MULTILINE):
        folders = [path.parent]  # a package needs no __init__.py
    if folders and str(folders[-1].parent) not in sys.path:
        sys.path.append(str(folders[-1].parent))
    return ".".join(folder.name for folder in reversed(folders))


# An object on its way to another process, behind the user's files that it may refer to.
Packed = tuple[dict[str, tuple[Path, bytes]], bytes]


def pack(thing: Any) -> Packed:
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(thing)
    except Exception as error:  # pickling can fail in any way
        raise UserError(
            f"an object of yours cannot go to another process ({error}); "
            "pass the class or function that makes it"
        ) from None
    return {name: file for name, file in IMPORTED.items() if name.encode() in pickled}, pickled


def unpack(packed: Packed) -> Any:
    import_sources(packed[0])
    return pickle.loads(packed[1])


@contextmanager
def exit_as_error() -> Iterator[None]:
    """`sys.exit()` in a user's code must not end a command in silence, as if all had gone well."""
    try:
        yield
    except SystemExit as stop:
        frames = traceback.walk_tb(stop.__traceback__)
        # The built-in `exit` and `quit` raise from a frozen module, which the user did not write.
        frame, line = [each for each in frames if "<frozen" not in each[0].f_code.co_filename][-1]
        if frame.f_globals.get("__name__", "").partition(".")[0] in (*_OURS, "rich", "typer"):
            raise
        where = f"line {line} of {Path(frame.f_code.co_filename).name}"
        said = f" with {stop.code!r}" if stop.code else ""
        raise CleanStopError(f"your code tried to exit the program{said}, in {where}") from None


def is_users(module: str | None, file: str | None) -> bool:
    """Whether code is neither ours, nor Python's, nor an installed library's."""
    if (module or "").partition(".")[0] in _OURS or (file or "").startswith("<frozen"):
        return False
    if file is None or module == "__main__":
        return module == "__main__"
    homes = [sysconfig.get_path(kind) for kind in ("stdlib", "scripts")]
    homes += [*site.getsitepackages(), site.getusersitepackages()]
    return not any(map(Path(file).is_relative_to, homes))


def users_traceback(error: BaseException) -> str | None:
    """The traceback from where it enters the user's own code, if it does."""
    if isinstance(error, WorkerError):
        return str(error)
    frames, entered = error.__traceback__, False
    while frames:
        frame = frames.tb_frame
        module = frame.f_globals.get("__name__")
        if entered and is_users(module, frame.f_code.co_filename) and "<string>" not in str(frame):
            return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        entered |= (module or "").partition(".")[0] in _OURS  # frames above ours only called us
        frames = frames.tb_next
    return None
