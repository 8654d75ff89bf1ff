"""From what the user names to an environment."""

import copy
import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.outside import file_of, import_users, outside
from rlgames.core.references import Code, require_named_again
from rlgames.foreign.unity.environment import UnityEnv
from rlgames.games.gym.arguments import is_harmless, values

UNITY = "unity:"
_PROGRAM_SUFFIXES = (".app", ".exe", ".x86_64")
_STOCK_IDS = {
    id for id, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("gymnasium.")
}


@dataclass(frozen=True)
class Registered:
    """An id, with the module that registers it: a worker must import that too."""

    id: str
    module: str | None = None

    def spec(self) -> Any:
        if self.module:
            import_users(self.module)
        if self.id not in gymnasium.registry:
            _register_plugins(self.module)
        versions = [each for each in gymnasium.registry if each.rpartition("-v")[0] == self.id]
        if self.id not in gymnasium.registry and not versions:
            problem = unknown("environment", self.id, gymnasium.registry).partition("; choose")[0]
            hint = "if a package registers it, write MODULE:ID"
            raise UserError(problem if self.module else f"{problem} ({hint})")
        return gymnasium.spec(max(versions, default=self.id, key=lambda id: (len(id), id)))


def _register_plugins(module: str | None) -> None:
    """Some packages, such as MinAtar, still wait for the call that Gymnasium 0.29 made."""
    for entry in entry_points(group="gymnasium.envs"):
        if module and entry.module.partition(".")[0] == module.partition(".")[0]:
            entry.load()()


@contextmanager
def _missing_packages_named(name: str) -> Iterator[None]:
    try:
        yield
    except (ModuleNotFoundError, gymnasium.error.DependencyNotInstalled) as error:
        if getattr(error, "name", None) == "gym":
            raise old_api(name, "imports the old `gym` package") from None
        raise UserError(f"{name} needs a module that is missing: {error}") from None


def brought(env: Any) -> Any:
    """What the user has just given as `env`. All but a stock id becomes `Code`."""
    if not isinstance(env, str) or isinstance(env, Code):
        return outside(env)
    with _missing_packages_named(env):
        return _found(env)


def _found(env: str) -> str:
    path = Path(env.removeprefix(UNITY)).expanduser()
    if path.suffix == ".py":
        raise UserError(f"name the class or function too: {env}:NAME")
    if env.startswith(UNITY) or path.is_file() or path.suffix in _PROGRAM_SUFFIXES:
        return Code(f"{UNITY}{path}", partial(UnityEnv, path.resolve()))
    source, colon, name = env.rpartition(":")
    if not colon:
        spec = Registered(env).spec()
        if spec.namespace == "rlgames" or spec.id in _STOCK_IDS:
            return spec.id
        return Code(spec.id, replace(spec, entry_point=_creator(spec)))  # for workers, who lack it
    module = import_users(source)
    registered = Code(env, Registered(name, source), file_of(module.__name__))
    if name.isidentifier() and not hasattr(module, name) and name in gymnasium.registry:
        return registered
    is_object = all(word.isidentifier() for word in name.split("."))
    return outside(env) if is_object else registered


class Maker:
    """Calling it makes an environment. It can be sent to a worker."""

    def __init__(self, env: str | None, arguments: Mapping[str, Any] | None) -> None:
        if env is None:
            raise UserError("name the environment, as in --env CartPole-v1 or --env FILE.py:NAME")
        require_named_again("env", env)
        self.name = str(env)
        self.source = env.target if isinstance(env, Code) else Registered(env)
        self.arguments = values(arguments or {})

    @property
    def is_unity(self) -> bool:
        return self.name.startswith(UNITY)

    @property
    def identity(self) -> Any:
        """Equal for two that make the same environment, as long as one of them is kept."""
        is_described = isinstance(self.source, Registered | EnvSpec) or self.is_unity
        plain = {
            k: v if is_harmless(k, v) or isinstance(v, str) else id(v)
            for k, v in self.arguments.items()
        }
        creator = id(getattr(self.source, "entry_point", None)) if is_described else id(self.source)
        return repr(self.source) * is_described, creator, repr(plain)

    def __call__(self, **extra: Any) -> gymnasium.Env:
        """`extra` are arguments that it may do without."""
        with _missing_packages_named(self.name), warnings.catch_warnings(action="ignore"):
            env = self._make(extra)
        if not isinstance(env, gymnasium.Env):
            self._require_like_gymnasium(env)
        elif "render_mode" in extra and env.render_mode is None:
            env.unwrapped.render_mode = extra["render_mode"]
        return env

    def _make(self, extra: dict[str, Any]) -> Any:
        source = self.source.spec() if isinstance(self.source, Registered) else self.source
        if isinstance(spec := source, EnvSpec):
            creator = _creator(spec)
            self._require_new_api(creator)
            own = {k: v for k, v in self.arguments.items() if k != "max_episode_steps"}
            self._require_fit(creator, {**spec.kwargs, **own})
            arguments = {**_taken(creator, extra), **self.arguments}
            return gymnasium.make(spec, disable_env_checker=True, **arguments)
        self._require_new_api(source)
        if hasattr(source, "step") and not isinstance(source, type):
            self._require_fit(lambda: None, self.arguments)
            try:
                return copy.deepcopy(source)
            except Exception:  # it holds something such as a window, so it is the only copy
                return source
        if not callable(source):
            raise UserError(f"{self.name} should be an environment's class, or make an environment")
        self._require_fit(source, self.arguments)
        return source(**{**_taken(source, extra), **self.arguments})

    def _require_fit(self, creator: Any, arguments: Mapping[str, Any]) -> None:
        try:
            inspect.signature(creator).bind(**arguments)
        except TypeError as error:
            raise UserError(f"{self.name}: {error}; see --env-arg KEY=VALUE") from None

    def _require_new_api(self, thing: Any) -> None:
        kinds = (thing if isinstance(thing, type) else type(thing)).__mro__
        if any(kind.__module__.partition(".")[0] == "gym" for kind in kinds):
            raise old_api(self.name, "is built on the old `gym` package")

    def _require_like_gymnasium(self, env: Any) -> None:
        self._require_new_api(env)
        if hasattr(env, "num_envs"):
            raise UserError(f"{self.name} makes a vector of environments; give a single one")
        members = ("reset", "step", "observation_space", "action_space")
        if missing := [member for member in members if not hasattr(env, member)]:
            raise UserError(f"{self.name} is no Gymnasium environment: it lacks {missing[0]}")


def _creator(spec: EnvSpec) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry


def _taken(creator: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `arguments` for which `creator` has a parameter."""
    parameters = inspect.signature(creator).parameters if arguments else {}
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {key: value for key, value in arguments.items() if takes_all or key in parameters}


def old_api(name: str, sign: str) -> UserError:
    return UserError(
        f"{name} {sign}. An environment for the old `gym` needs porting to Gymnasium, where "
        "reset(seed=...) gives 2 values and step gives 5; or wrap it with the package shimmy"
    )
