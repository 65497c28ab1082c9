"""Which types a plug-in may take."""

import json
from pathlib import Path

import pytest

import engine
from engine import DecodingError, Recipe, apply_chain, load_plugin
from engine.extend import Detail, Stage, Strategy

RELEASED = json.loads((Path(__file__).parents[1] / "data/released/types.json").read_text("utf-8"))
PLUGIN = """
from engine.extend import Stage

class Mine(Stage):
    type: str = "top_a"
    shift: float = 1

    def apply(self, logits, at):
        return logits + self.shift
"""


def define(family, name):
    fields = {"__module__": "a_plugin", "__annotations__": {"type": str}, "type": name}
    return type("Mine", (family,), fields)


@pytest.mark.parametrize("family", RELEASED)
def test_a_released_type_is_refused(family):
    for name in RELEASED[family]:
        with pytest.raises(DecodingError, match=f"'{name}' already belongs to"):
            define(getattr(engine, family), name)


def test_every_newer_built_in_gives_way(own_registries):
    newer = [
        (family, name)
        for family in (Stage, Strategy)
        for name, member in family.registry.items()
        if member.is_built_in() and name not in RELEASED[family.__name__]
    ]
    assert {"top_a", "tail_free", "smoothing"} <= {name for _, name in newer}
    for family, name in newer:
        with pytest.warns(UserWarning, match=f"'{name}' is now built in"):
            mine = define(family, name)
        assert family.registry[name] is mine


def test_the_plug_in_runs_and_no_second_one_takes_its_place(own_registries, tmp_path):
    (file := tmp_path / "mine.py").write_text(PLUGIN)
    with pytest.warns(UserWarning, match="Mine from plugin_mine takes its place") as caught:
        load_plugin(file)
    assert caught[0].filename == str(file)
    chain = Recipe(prompt="a", chain=[{"type": "top_a", "shift": 2}]).chain
    assert apply_chain(chain, [0, -9]).logits.tolist() == [2, -7]
    with pytest.raises(DecodingError, match="already belongs to Mine"):
        define(Stage, "top_a")


def test_a_detail_that_the_trace_format_names_is_refused():
    with pytest.raises(DecodingError, match="already belongs to"):
        define(Detail, next(iter(Detail.registry)))
