"""The races' tables: our learners beside those of Stable-Baselines3 and SBX."""

import math

from measurements import measured
from pages import show
from race import Finish, race
from races import PEERS, RACES, ROBOT_RACES

HEADERS = ("Seconds", "Speed beside the fastest peer", "Steps", "Cores", "Set-up", "Peak memory")
PATIENCE = 1.5  # A peer is stopped at this multiple of the fastest median before it.


def banana(anew):
    show((RACES["banana"].title, *HEADERS), rows("banana", anew))


def flappy(anew):
    show((RACES["flappy"].title, *HEADERS), rows("flappy", anew))


def pvz(anew):
    show((RACES["pvz"].title, *HEADERS), rows("pvz", anew))


def gym(anew):
    tasks = [name for name, each in RACES.items() if each.game == "gym"]
    tasks = [name for name in tasks if name not in ROBOT_RACES]
    table = [row for task in tasks for row in rows(task, anew, f"{RACES[task].title}: ")]
    show(("Gymnasium's tasks", *HEADERS), table)


def robots(anew):
    table = [row for k, each in ROBOT_RACES.items() for row in rows(k, anew, f"{each.title}: ")]
    show(("Continuous actions", *HEADERS), table)


def rows(name, anew, prefix=""):
    peers = peer_results(name, "peers" in anew)
    ours = {
        entry.name: _result(name, entry, "ours" in anew, RACES[name].limit)
        for entry in RACES[name].our_entries()
    }
    fastest = min(map(median_seconds, peers.values()))
    ranked = dict(sorted(peers.items(), key=lambda item: median_seconds(item[1])))
    return [(prefix + entry, *cells(result, fastest)) for entry, result in (ours | ranked).items()]


def peer_results(name, anew):
    """The peer that was fastest in tuning goes first, since its time limits the others'."""
    entries = {entry.name: entry for entry in RACES[name].peer_entries()}
    longest, results = RACES[name].limit, {}
    for entry in dict.fromkeys([PEERS["fastest"][name], *entries]):
        fastest = min(map(median_seconds, results.values()), default=math.inf)
        results[entry] = _result(name, entries[entry], anew, min(longest, PATIENCE * fastest))
    # If another peer has won, none of its seeds may stay cut short.
    winner = min(results, key=lambda entry: median_seconds(results[entry]))
    finishes = _ranked(results[winner])
    if results[winner]["limit"] < longest and not finishes[-1].reached:
        results[winner] = _result(name, entries[winner], True, longest)
    return results


def _result(name, entry, anew, limit):
    label = f"{name}: {entry.name}"
    return measured(label, anew, race, entry, RACES[name].goal, RACES[name].seeds, limit=limit)


def _ranked(result):
    """The finishes from first to last. A seed that ran out of time is behind all that did not."""
    finishes = [Finish(**finish) for finish in result["finishes"]]
    return sorted(finishes, key=lambda finish: (not finish.reached, finish.seconds))


def _middle(result):
    return _ranked(result)[result["seeds"] // 2]


def median_seconds(result):
    middle = _middle(result)
    return middle.seconds if middle.reached else math.inf


def cells(result, fastest):
    """One entry's cells under `HEADERS`, where the `fastest` peer took so many seconds."""
    ranked, middle, limit = _ranked(result), _middle(result), result["limit"]
    first, last = ranked[0], ranked[-1]
    if middle.reached:
        longest = f"{last.seconds:.3g}" if last.reached else f"over {limit:.3g}"
        seconds = f"{middle.seconds:.3g} ({first.seconds:.3g} to {longest})"
        speed, steps = f"{fastest / middle.seconds:.1f}", f"{middle.steps:,}"
    else:
        seconds, speed, steps = f"Not in {limit:.3g} s", f"Under {fastest / limit:.2g}", ""
    if math.isinf(fastest):
        speed = ""
    return seconds, speed, steps, str(result["cores"]), f"{result['setup']:.1f} s", result["peak"]
