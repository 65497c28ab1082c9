"""A recorded run of each method."""

from typing import Any

from playground.features.base import gallery
from playground.features.base.gallery import Example
from playground.runs.recordings import Recording
from playground.ui import presets

_BEST = [{"type": "top_k", "k": 1}]


def _recorded(name: str, **changes: Any) -> Recording:
    return Recording(presets.FOLDER, f"method-{name}", presets.STORY.replace(**changes))


_TRANSLATION = {"model": presets.TRANSLATOR, "prompt": presets.TRANSLATIONS[0]["prompt"]}
gallery.add(
    Example(
        "Translation by beam search",
        _recorded("translation", **_TRANSLATION, chain=[], strategy={"type": "beam"}),
    ),
    Example(
        "Reranking by minimum Bayes risk",
        _recorded(
            "reranking",
            **_TRANSLATION,
            chain=[{"type": "temperature", "value": 0.7}, {"type": "epsilon", "cutoff": 0.02}],
            strategy={"type": "best_of", "n": 6, "by": "mbr"},
        ),
        {"stage": 0},
    ),
    Example(
        "Guidance by a negative prompt",
        _recorded(
            "guidance",
            prompt="Write the first line of a ghost story about a lighthouse.",
            max_tokens=40,
            strategy={"type": "guidance", "negative": presets.STORY.prompt, "scale": 2.5},
        ),
        {"cursor": 2},
    ),
    Example(
        "The logit lens",
        _recorded(
            "lens",
            prompt="The Eiffel Tower stands in the city of",
            chat=False,
            max_tokens=8,
            chain=_BEST,
        ),
        {"probe": "layers", "stage": 0},
        side_runs=1,
    ),
    Example(
        "DoLa: contrasting layers",
        _recorded(
            "dola",
            prompt="The Eiffel Tower stands in the city of",
            chat=False,
            max_tokens=16,
            chain=_BEST,
            strategy={"type": "dola"},
        ),
        {"probe": "layers", "stage": 0},
        side_runs=1,
    ),
    Example(
        "A watermark",
        _recorded(
            "watermark",
            prompt="Write a short story about a lighthouse.",
            max_tokens=120,
            chain=[*presets.STORY.chain, {"type": "watermark"}],
        ),
        {"cursor": 5, "stage": 2},
    ),
    Example(
        "A tree of futures",
        _recorded("futures", max_tokens=24),
        {"probe": "tree", "probe_options": {}},
        side_runs=1,
    ),
    Example(
        "Token healing",
        _recorded("healing", prompt="See http:", chat=False, heal=True, max_tokens=12),
        {"probe": "healing"},
        side_runs=2,
    ),
)
