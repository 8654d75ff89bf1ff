"""Raw results, kept outside the repository so that one side can be measured without the other."""

import json
import re
from functools import partial

import platformdirs

from pages import isolated

FOLDER = platformdirs.user_cache_path("rlgames-benchmarks")
SIDES = {"both": ("ours", "peers"), "ours": ("ours",), "peers": ("peers",), "missing": ()}


def measured(label, anew, function, *arguments, **options):
    """The function's result from a process of its own, with that process's peak memory.

    The last result under this label serves unless `anew` is true or the arguments have changed.
    The options may change without effect on that.
    """
    path = FOLDER / (re.sub(r"\W+", "-", label).strip("-") + ".json")
    if not anew and path.exists():
        kept = json.loads(path.read_text("utf-8"))
        if kept["arguments"] == repr(arguments):
            return kept
    print(f"Measuring {label}", flush=True)
    result, peak = isolated(partial(function, **options), *arguments)
    FOLDER.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"arguments": repr(arguments), **result, "peak": peak}, indent=1)
    path.write_text(text, "utf-8")
    return json.loads(text)
