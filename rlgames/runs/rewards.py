"""From the ways in which a user can give a reward to one scheme."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from reward_schemes import Catalog, RewardScheme, SchemeError
from reward_schemes.files import amended, as_table, find_scheme, from_table, with_default_weights
from reward_schemes.function import RewardFunction
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.outside import names_code, outside
from rlgames.core.references import Code, with_named_code
from rlgames.runs.reward_terms import find_terms

TRUSTED = object()  # Among the choices, this allows a function that a file names to be imported.


@dataclass(frozen=True)
class RewardInFile:
    """The `reward` of a config file. Files that it names are relative to that one."""

    file: Path
    choice: Any


def is_amendment(choice: Any) -> bool:
    """Whether it is a nameless table, which changes the scheme below it."""
    choice = choice.choice if isinstance(choice, RewardInFile) else choice
    return isinstance(choice, Mapping) and not choice.keys() & {"name", "extends", "function"}


def brought_reward(choice: Any) -> Any:
    """A reward that the user has just given, with the function or scheme that it names imported."""
    if isinstance(choice, tuple):
        return tuple(map(brought_reward, choice))
    is_function = callable(choice) and not isinstance(choice, RewardScheme)
    return outside(choice) if is_function or names_code(choice) else choice


def functions_in(choice: Any) -> list[Code]:
    """The reward functions that the user has given in a choice."""
    functions: list[Code] = []
    for each in _flat([choice]):
        scheme = each.target if isinstance(each, Code) else each
        if isinstance(scheme, RewardScheme):
            functions += [outside(scheme.function)] if callable(scheme.function) else []
        elif isinstance(each, Code):
            functions.append(each)
    return functions


def with_named_function(saved: Mapping[str, Any], code: Sequence[Code]) -> dict[str, Any]:
    """Saved settings, whose reward function has its code if that is among `code`."""
    reward = saved.get("reward")
    if isinstance(reward, Mapping) and "function" in reward:
        function = _named_again(reward["function"], saved.get("files", {}), code)
        return {**saved, "reward": {**reward, "function": function}}
    return dict(saved)


def _named_again(reference: str, files: Mapping[str, Any], code: Sequence[Code]) -> str:
    """The one of `code` that the reference means, or else the bare reference."""
    try:
        return with_named_code({"reward": reference, "files": files}, ["reward"], code)["reward"]
    except UserError:  # A namesake is simply another reward, under which a policy can play too.
        return reference


def choose_reward(game: Game, options: Any, *choices: Any, saved: bool = False) -> RewardScheme:
    """From names, files, functions, schemes, tables and tuples of those, each upon the one before.

    The events that a `saved` reward names were real once, so the game is not played to find them.
    """
    flat = list(_flat(choices))
    catalog = game.rewards if saved and game.rewards.objection else game.catalog(options)
    chooser = _Chooser(game, options, catalog, functions_in(choices), TRUSTED in flat)
    return chooser.choose([each for each in flat if each is not TRUSTED])


def _flat(choices: Sequence[Any]) -> Iterator[Any]:
    for choice in choices:
        yield from _flat(choice) if isinstance(choice, tuple) else [choice]


@dataclass(frozen=True)
class _Chooser:
    """What `choose_reward` knows while it works through the choices."""

    game: Game
    options: Any
    catalog: Catalog
    functions: list[Code]  # those that the user has given
    trusts_files: bool

    def choose(self, choices: list[Any], folder: Path = Path()) -> RewardScheme:
        if not choices:
            return self.catalog.schemes[0]
        *earlier, last = choices
        if isinstance(last, RewardInFile):
            below = [self.choose(earlier)] if is_amendment(last) else []
            try:
                return self.choose([*below, last.choice], last.file.parent)
            except SchemeError as error:
                raise UserError(f"{last.file}: {error}") from None
        if is_amendment(last):
            return amended(self.catalog, self.choose(earlier), last)
        if isinstance(last, Code):
            return self._from_code(last, earlier)
        if isinstance(last, RewardScheme):
            return self._from_scheme(last)
        if isinstance(last, str | PathLike):
            return find_scheme(self.catalog, str(last), folder, self._load)
        if not isinstance(last, Mapping):
            raise UserError(
                f"a reward should be a name, a file, a function or a RewardScheme, not {last!r}"
            )
        return from_table(self.catalog, last, folder, self._load)

    def _from_code(self, code: Code, earlier: list[Any]) -> RewardScheme:
        if isinstance(code.target, RewardScheme):
            return self._from_scheme(code.target)
        function = self._load(RewardFunction(code))
        scheme = RewardScheme(function.name, function=function)
        # To name the function of a run or a config file again is to keep that one's weights.
        below = self.choose([each for each in earlier if not is_amendment(each)])
        if below.function and below.function.call is function.call:
            terms = dict.fromkeys([*(below.function.terms or ()), *(function.terms or ())])
            scheme = replace(below, function=replace(function, terms=tuple(terms)))
        return with_default_weights(scheme)

    def _from_scheme(self, scheme: RewardScheme) -> RewardScheme:
        if scheme.function is None:
            return self.catalog.checked(scheme)
        if isinstance(scheme.function, RewardFunction):
            return self.catalog.checked(replace(scheme, function=self._load(scheme.function)))
        function = self._load(RewardFunction(outside(scheme.function)))
        unweighed = replace(scheme, weights={}, potential={}, function=function)
        weights = as_table(replace(scheme, function=None, code={}))
        return with_default_weights(amended(self.catalog, unweighed, weights))

    def _load(self, function: RewardFunction) -> RewardFunction:
        """Give it its code if the user has named or trusted that, and its terms if it has none."""
        if not function.call and (code := self._code_of(function.reference)):
            if not callable(code.target) or isinstance(code.target, type):
                raise UserError(f"{code} should be a function of one step, or a RewardScheme")
            function = replace(function, reference=code, call=code.target)
        if function.terms is None:
            RewardScheme("none", function=function).require_code()
            function = replace(function, terms=find_terms(self.game, self.options, function))
        return function

    def _code_of(self, reference: str) -> Code | None:
        found = _named_again(reference, {}, self.functions)
        found = outside(found) if self.trusts_files else found
        return found if isinstance(found, Code) else None
