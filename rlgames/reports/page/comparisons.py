"""What the page says of a comparison: a study, or runs of one game."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from rlgames.core.metrics import TERM, Metric, total
from rlgames.core.sentences import listed
from rlgames.experiments.tuning import PLOT_FILE
from rlgames.reports.comparison import Comparison, differing_keys
from rlgames.reports.curves import seconds_at, setup_curve, terms_of, thinning_note
from rlgames.reports.page.commands import recipe_of, replay_command
from rlgames.reports.page.films import Film, film
from rlgames.reports.page.scores import Row, score_table
from rlgames.reports.page.settings import settings_tables
from rlgames.reports.plots import colour_numbers
from rlgames.reports.saved_run import UNUSABLE, SavedRun
from rlgames.reports.wording import counted, describe_settings, in_words, mean_and_interval, number
from rlgames.runs.config import Table
from rlgames.runs.results import SetUp, Tested

MOST_FILMED, MOST_BY_TERM = 6, 12  # players of a comparison, from the best down
MOST_DOTS = 2000


def comparison_section(comparison: Comparison, videos: bool, tell: Callable[[str], None]) -> Table:
    tell(f"Reading {comparison.first.subject}")
    comparison.test_the_untested()
    ranked, notes, study = comparison.ranked, list(comparison.notes), comparison.study
    if keys := ", ".join(comparison.unlike_games):
        notes.append(f"These played with different {keys}, so their scores are not alike.")
    for each in ranked:
        alone = each.typical.post_mortem if len(each.runs) == 1 else None
        notes += [f"{each.name}: {alone}"] if alone else each.failure_notes
    rows = [_row(each, comparison.metrics) for each in _with_baselines(comparison)]
    if comparison.random and all(row.label != "random" for row in rows):
        # On the scale, it would crowd the others into a corner.
        rows.append(Row("random", comparison.random, drawn=len(ranked) == 1))
    films = _films(ranked, notes, tell) if videos else {}
    search = study.path / PLOT_FILE if study else None
    return {
        "kind": "comparison",
        "title": comparison.label or _title(comparison),
        "summary": " ".join(_summary(comparison)),
        "table": score_table(rows, comparison.metrics),
        "seeds": sorted({len(each.tested) for each in ranked} - {0}),
        "notes": notes,
        "manner": " or ".join(sorted({each.typical.manner for each in ranked})),
        "thinned": any(thinning_note(each.typical.episodes) for each in ranked),
        "shaped": any("potential" in each.settings["reward"] for each in ranked),
        "search": search.read_bytes() if search and search.exists() else None,
        "charts": _charts(comparison, films),
        "films": {
            each.name: [_shown(each, one) for one in films[each.name]]
            for each in ranked
            if each.name in films
        },
        "settings": settings_tables(ranked),
        "recipe": asdict(recipe_of(comparison)),
    }


def _with_baselines(comparison: Comparison) -> list[Tested]:
    everyone: list[Tested] = [*comparison.ranked, *comparison.baselines]
    return sorted(everyone, key=lambda each: each.place(comparison.score))


def _title(comparison: Comparison) -> str:
    count, subject = len(comparison.setups), comparison.first.subject
    if comparison.study and "ranges" in comparison.study.plan:
        return f"{subject}: tuning {', '.join(comparison.study.plan['ranges'])}"
    if count == 1:
        return f"{subject}: {comparison.setups[0].name}"
    varied = differing_keys([each.settings for each in comparison.setups])
    thing = "reward" if varied == ["reward"] else "set-up" if comparison.study else "player"
    return f"{subject}: {counted(count, thing)} compared"


def _summary(comparison: Comparison) -> list[str]:
    score, (best, *others) = comparison.score, _with_baselines(comparison)
    if (estimate := best.estimate(score)) is None or comparison.unlike_games:
        return []
    mean, interval = mean_and_interval(estimate, score.is_fraction)
    name, amount = in_words(score.name), f"{mean} (95% interval: {interval})" if interval else mean
    name += ", where lower is better" if score.minimize else ""
    rivals = [each for each in others if each.tests]
    if not rivals:
        sentences = [f"In its test, {best.name} reached {amount} in {name}."]
    else:
        sentences = [
            f"The best in {name}{',' if score.minimize else ''} is {best.name}, with {amount}."
        ]
        sentences.append(_verdict(best, rivals, score))
    if isinstance(best, SetUp) and not others and len(best.runs) == 1 and best.typical.solved_at:
        sentences.append(f"It solved the game at episode {best.typical.solved_at:,}.")
    if random := comparison.random.get(score.name):
        sentences.append(f"Random play gets {number(random.mean, score.is_fraction)}.")
    return sentences


def _verdict(best: Tested, rivals: list[Tested], score: Metric) -> str:
    if min(len(each.tests) for each in (best, *rivals)) < 2:
        return "A single seed cannot tell a lead from luck in training."
    close = [each.name for each in rivals if not best.differs_from(each, score)]
    if not close:
        return "It is clearly ahead."
    return f"It is within noise of {listed(close) if len(close) < 6 else f'{len(close)} others'}."


def _row(player: Tested, metrics: list[Metric]) -> Row:
    estimates = {metric.name: player.estimate(metric) for metric in metrics}
    seeds = player.seeds(metrics[0]).means.tolist()
    if not isinstance(player, SetUp):
        return Row(player.name, estimates, "baseline", seeds=seeds)
    about = [player.settings["agent"], f"{player.settings['reward'].get('name')} reward"]
    if len(player.runs) > 1:
        about.append(counted(len(player.tested), "seed"))
    elif player.typical.solved_at:
        about.append(f"solved at episode {player.typical.solved_at:,}")
    return Row(player.name, estimates, ", ".join(about), player.trained, seeds)


def _charts(comparison: Comparison, films: dict[str, list[Film]]) -> Table:
    ranked, score = comparison.ranked, comparison.score
    terms = [
        {
            name.removeprefix(TERM): _columns(setup_curve(each, Metric(name, total(name))))
            for name in terms_of(each.typical.episodes)
        }
        for each in ranked[:MOST_BY_TERM]
    ]
    names = [name for each in terms for name in each]
    names += [name for each in films.values() for one in each for name in one.clip.terms]
    random = comparison.random.get(score.name)
    levels = {"random": random and random.mean, "goal": score.goal and score.goal.score}
    levels |= {each.name: each.seeds(score).estimate().mean for each in comparison.baselines}
    return {
        "players": [each.name for each in ranked],
        "levels": levels,
        "quantities": [
            {
                "name": in_words(score.name if metric.name == "validation" else metric.name),
                "fraction": metric.is_fraction,
                "curves": [_columns(setup_curve(each, metric)) for each in ranked],
            }
            for metric in comparison.quantities
        ],
        "episodes": _dots(ranked[0].runs[0]) if len(ranked) == len(ranked[0].runs) == 1 else None,
        "terms": terms,
        "colours": colour_numbers(names),
    }


def _dots(run: SavedRun) -> Table | None:
    """One run alone has room for its episodes, unless each is only won or lost."""
    score, episodes = run.metrics[0], run.episodes
    if score.kind == "rate" or score.name not in episodes or not len(episodes):
        return None
    shown = episodes[:: math.ceil(len(episodes) / MOST_DOTS)]
    clocks = {
        "steps": shown["steps"],
        "episodes": shown["episode"],
        "seconds": seconds_at(run.log, shown["steps"]),
    }
    return {name: _numbers(each) for name, each in {**clocks, "score": shown[score.name]}.items()}


def _columns(table: pd.DataFrame) -> dict[str, list[float | None]]:
    return {str(name): _numbers(column) for name, column in table.items()}


def _numbers(values: Any) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def _films(
    ranked: list[SetUp[SavedRun]], notes: list[str], tell: Callable[[str], None]
) -> dict[str, list[Film]]:
    films, failures = {}, dict[str, list[str]]()
    for each in ranked[:MOST_FILMED]:
        tell(f"Recording {each.name}")
        try:
            films[each.name] = film(each.name, each.typical)
        except UNUSABLE as error:
            failures.setdefault(str(error), []).append(each.name)
            continue
        if outside := _outside_program(each.typical):
            notes.append(f"{each.name} trained with {outside}; its videos are of our simulator.")
        if each.typical.config.reward.missing_code:
            notes.append(f"The reward of {each.name} needs code, so its videos show another.")
    notes += [f"No video of {', '.join(labels)}: {cause}." for cause, labels in failures.items()]
    if films and len(ranked) > MOST_FILMED:
        notes.append(f"The best {MOST_FILMED} have videos.")
    return films


def _outside_program(run: SavedRun) -> str:
    """A report starts no program that a file names."""
    return describe_settings(run.config.programs)


def _shown(player: SetUp[SavedRun], film: Film) -> Table:
    clip, run = film.clip, player.typical
    score = run.metrics[0]
    result = f"{in_words(score.name)} {film.episode.score:,.6g}"
    if score.name == "win_rate":
        result = "won" if film.episode.score else "not won"
    facts = [result, f"episode {film.episode.number:,}"]
    if clip.speed > 1.05:
        facts.append(f"{clip.speed:.2g}x speed")
    if clip.first_step:
        facts.append(f"from step {clip.first_step + 1:,}")
    return {
        "pick": film.pick,
        "facts": ", ".join(facts),
        "video": film.video,
        "command": replay_command(run, film.episode),
        "chart": {
            "seconds": clip.seconds,
            "first": clip.first_step + 1,
            "times": _numbers(clip.times),
            "values": None if clip.values is None else _numbers(clip.values),
            "terms": [(name, _numbers(amounts)) for name, amounts in clip.terms.items()],
        },
    }
