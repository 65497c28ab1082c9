"""A trace in a notebook: its table, its repr and its token strip."""

import html
import re

import numpy as np
import pytest

from engine import Trace


@pytest.fixture
def odd(engine, recipe, vocabulary):
    rows = {}
    prefix = vocabulary.encode('<b>"é😊\n')
    return engine.run(recipe(prefix=prefix, max_tokens=20, chain=[{"type": "top_k"}]), rows), rows


def test_the_frame_has_a_readable_row_for_each_token(odd):
    trace, rows = odd
    frame = Trace.model_validate_json(trace.model_dump_json()).to_frame()
    assert frame["id"].tolist() == trace.tokens
    assert "".join(frame["text"]) == trace.text
    assert {"‹F0›", "↵"} <= {*frame["token"]}
    assert frame["forced"].sum() == len(trace.recipe.prefix)
    for row in frame.itertuples():
        logits = rows[row.position].astype(float)
        assert row.logprob == pytest.approx(logits[row.id] - np.logaddexp.reduce(logits))
        assert (row.rank, row.kept) == (1 + (logits > logits[row.id]).sum(), 40)


def test_a_run_with_no_tokens_has_an_empty_frame_with_the_same_columns(engine, recipe, odd):
    frame = engine.stream(recipe()).trace.to_frame()
    assert (len(frame), frame.dtypes.to_dict()) == (0, odd[0].to_frame().dtypes.to_dict())


def test_the_repr_is_short_however_long_the_text(engine, recipe):
    trace = engine.run(recipe(max_tokens=200))
    assert repr(trace).startswith(f"Trace(text={repr(trace.text[:20])[:-1]}")
    assert max(len(repr(trace)), len(str(trace))) < 400 + len(trace.model.name)
    assert len(repr(trace.steps[0])) < 300


def test_the_strip_keeps_text_as_text_and_shades_by_surprise(odd):
    trace, _ = odd
    strip = trace._repr_html_()
    spans = re.findall(r'<span title="[^"]*" style="[^"]*,([\d.]+)\)[^"]*">([^<]*)</span>', strip)
    assert "<b>" not in strip
    assert html.unescape("".join(label for _, label in spans)).startswith('<b>"')
    by_surprise = sorted(zip([-c.logprob for c in trace.choices], spans, strict=True))
    shades = [float(shade) for _, (shade, _) in by_surprise]
    assert shades == sorted(shades)
    assert shades[0] < shades[-1]
