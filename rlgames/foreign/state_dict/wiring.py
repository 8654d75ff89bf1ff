"""The ways in which layers may be joined, by their shapes, with the likeliest first."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlgames.core.errors import UserError
from rlgames.foreign.state_dict.layers import ADVANTAGE, TRUNK, Layer

Chain = tuple[Layer, ...]

MOST_FRAMES = 32  # A first layer may read a stack of up to this many observations.
FEWEST_ATOMS = 5  # A distributional head has at least this many outputs for each action.
# The ways to join layers of equal width grow factorially, so each search is cut off.
MOST_STEPS, MOST_CHAINS, MOST_WIRINGS = 3000, 64, 8


class Wiring(NamedTuple):
    """The layers that lead from the input to the actions, and if it is dueling, to the value."""

    to_actions: Chain
    to_value: Chain = ()

    def __str__(self) -> str:
        return "+".join("-".join(layer.name for layer in chain) for chain in self if chain)

    @property
    def layers(self) -> set[Layer]:
        return {*self.to_actions, *self.to_value}


def written(text: str, layers: list[Layer], inputs: int, actions: int) -> Wiring:
    """Parse and check a wiring that the user wrote, such as `fc1-fc2-fc3`."""
    named = {layer.name: layer for layer in layers}
    parts = [[name.strip() for name in part.split("-")] for part in text.split("+", 1)]
    for name in itertools.chain(*parts):
        if name not in named:
            raise UserError(f"wiring names '{name}', which is none of {', '.join(named)}")
    wiring = Wiring(*(tuple(named[name] for name in part) for part in parts))
    first, last = wiring.to_actions[0], wiring.to_actions[-1]
    if (
        any(a.outputs != b.inputs for chain in wiring for a, b in itertools.pairwise(chain))
        or first.inputs % inputs
        or last.outputs % actions
        or actions < last.outputs < actions * FEWEST_ATOMS
        or (wiring.to_value and wiring.to_value[0].inputs != first.inputs)
        or (wiring.to_value and wiring.to_value[-1].outputs not in (1, last.outputs // actions))
    ):
        raise UserError(f"the layers in wiring={text} do not lead from {inputs} to {actions}")
    return wiring


def wirings(layers: list[Layer], inputs: int, actions: int) -> list[Wiring]:
    """The likeliest ways to join the layers from `inputs` numbers to `actions` outputs."""
    linears = [layer for layer in layers if not layer.is_norm]
    # A batch norm that never saw a batch changes nothing.
    norms = [each for each in layers if each.is_norm and (each.mean is None or not each.untrained)]
    outputs = _output_width(linears, actions)
    to_actions = _chains(linears, inputs, {outputs})
    if not to_actions:
        raise UserError(f"no chain of its layers leads from {inputs} to {actions}")
    to_value = [(), *_chains(linears, inputs, {1, outputs // actions})]
    pairs = itertools.starmap(Wiring, itertools.product(to_actions, to_value))
    # The value stream affects no choice of action, so play could not tell two of them apart.
    likeliest: dict[Chain, Wiring] = {}
    for wiring in sorted(filter(_forks_once, pairs), key=lambda each: _penalties(each, linears)):
        likeliest.setdefault(wiring.to_actions, wiring)
    kept = list(likeliest.values())[:MOST_WIRINGS]
    return [normed for wiring in kept for normed in _with_norms(wiring, norms)]


def _output_width(linears: list[Layer], actions: int) -> int:
    """The last layer's width: one output for each action, or else a distribution for each."""
    widths = {layer.outputs for layer in linears}
    last = widths - {layer.inputs for layer in linears}
    wide = [width for width in last if width % actions == 0 and width >= actions * FEWEST_ATOMS]
    return actions if actions in widths else max(wide, default=actions)


def _chains(linears: list[Layer], inputs: int, ends: set[int]) -> list[Chain]:
    """Chains from the observation, or a stack of them, to a width in `ends`, likeliest first."""
    hidden = {layer.outputs for layer in linears}
    # A layer is taken to read a stack only if none reads a single observation.
    firsts = [each for each in linears if each.inputs == inputs] or [
        each
        for each in linears
        if each.inputs in range(inputs, inputs * MOST_FRAMES + 1, inputs)
        and (each.inputs not in hidden or each is linears[0])
    ]
    arrival = itertools.count()  # This breaks ties in the heap, since layers have no order.

    def entry(chain: Chain) -> tuple[int, int, int, Chain]:
        return _crossings(chain) + _disorder(chain), -len(chain), next(arrival), chain

    # The search is best-first: it extends the most orderly chain, and of those the longest.
    frontier, found = sorted(entry((first,)) for first in firsts), list[Chain]()
    for _ in range(MOST_STEPS):
        if not frontier or len(found) == MOST_CHAINS:
            break
        chain = heapq.heappop(frontier)[-1]
        if chain[-1].outputs in ends:
            found.append(chain)
        for layer in linears:
            if layer.inputs == chain[-1].outputs and layer not in chain:
                heapq.heappush(frontier, entry((*chain, layer)))
    return found


def _crossings(chain: Chain) -> int:
    """How often a chain leaves the value or advantage stream, going by its layers' names."""
    return sum(a.stream not in (TRUNK, b.stream) for a, b in itertools.pairwise(chain))


def _disorder(chain: Chain) -> int:
    """How often a chain runs backwards, by its layers' numbers or else their order in the file."""
    return sum(
        a.numbers > b.numbers if a.family == b.family else a.place > b.place
        for a, b in itertools.pairwise(chain)
    )


def _trunk_length(wiring: Wiring) -> int:
    """How many layers the two chains share at their start."""
    return len(list(itertools.takewhile(lambda two: two[0] is two[1], zip(*wiring, strict=False))))


def _forks_once(wiring: Wiring) -> bool:
    """Whether the two chains share no layer after they have parted."""
    return len({*wiring.to_actions} & {*wiring.to_value}) == _trunk_length(wiring)


def _penalties(wiring: Wiring, linears: list[Layer]) -> tuple[int, ...]:
    """The counts that speak against a wiring, in the order of their importance."""
    used, head, trunk = wiring.layers, wiring.to_actions[-1], _trunk_length(wiring)
    left_out = [layer for layer in linears if layer not in used]
    # Beside a leftover fc2 and fc3, fc2_advantage takes the place of fc2 and does not follow it.
    twins = sum(
        bool(a.numbers) and a.numbers == b.numbers
        for chain in wiring
        for a, b in itertools.pairwise(chain)
    )
    return (
        # It leaves out trained layers that could be the head.
        sum(not layer.untrained for layer in left_out if layer.outputs == head.outputs),
        # It leads to a trained head through untrained layers.
        0 if head.untrained else sum(layer.untrained for layer in used),
        twins if any(layer.outputs == head.outputs for layer in left_out) else 0,
        len(left_out),
        sum(_crossings(chain) + _disorder(chain) for chain in wiring),
        # After the fork, a layer's name speaks of another stream than the one that it is in.
        sum(layer.stream != chain[-1].stream for chain in wiring for layer in chain[trunk:]),
        head.stream != ADVANTAGE,
        -trunk,
    )


def _with_norms(wiring: Wiring, norms: list[Layer]) -> Iterator[Wiring]:
    """The two likeliest ways to place the norms. Both streams may use the same one."""
    trunk, values = _trunk_length(wiring), _norm_placements(wiring.to_value, norms)
    for places in _norm_placements(wiring.to_actions, norms)[:2]:
        shared = places[: trunk + 1] if trunk else ()
        value = next((each for each in values if each[: len(shared)] == shared), values[0])
        yield Wiring(_interleave(wiring.to_actions, places), _interleave(wiring.to_value, value))


def _norm_placements(chain: Chain, norms: list[Layer]) -> list[tuple[Layer | None, ...]]:
    """Ways to give the input and each layer's output a norm or None, with the likeliest first."""

    def fill(widths: list[int], rest: list[Layer]) -> Iterator[tuple[Layer | None, ...]]:
        if not widths:
            yield ()
            return
        for index, norm in enumerate(rest):
            if norm.inputs == widths[0]:
                yield from ((norm, *later) for later in fill(widths[1:], rest[index + 1 :]))
        yield from ((None, *later) for later in fill(widths[1:], rest))

    def penalties(places: Sequence[Layer | None]) -> tuple[int, ...]:
        """A norm should be of its layer's stream, be used, follow it, and have its number."""
        pairs = [(layer, norm) for layer, norm in zip(chain, places[1:], strict=True) if norm]
        return (
            sum(norm.stream not in (TRUNK, layer.stream) for layer, norm in pairs),
            places.count(None),
            sum(norm.place != layer.place + 1 for layer, norm in pairs),
            sum(norm.numbers != layer.numbers for layer, norm in pairs),
        )

    if not chain:
        return [(None,)]
    widths = [chain[0].inputs, *(layer.outputs for layer in chain)]
    return sorted(itertools.islice(fill(widths, norms), MOST_STEPS), key=penalties)


def _interleave(chain: Chain, places: Sequence[Layer | None]) -> Chain:
    """The chain with each norm of `places` put in its place."""
    return tuple(filter(None, itertools.chain(*itertools.zip_longest(places, chain))))
