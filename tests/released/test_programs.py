"""The examples of the manual at c07c793 run unchanged, and its plug-ins give the same tokens."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[1] / "data" / "released"

pytestmark = pytest.mark.hub


def executed(file):
    names = {"__name__": "example"}
    exec((DATA / file).read_text("utf-8"), names)
    return names


def test_the_plug_ins_give_their_tokens(own_registries):
    names = executed("plugins.txt")

    def tokens(**fields):
        return names["engine"].run({**names["recipe"], "seed": 3, **fields}).tokens

    hot = [{"type": "temperature", "value": 2}, {"type": "p_less"}]
    assert tokens(chain=hot) == [49, 2139, 9970, 690, 1545, 11983, 284, 480]
    assert tokens(strategy={"type": "second_best"}) == [26423, 28, 339, 963, 346, 2316, 3039, 30]
    assert tokens(strategy=names["strategy"]) == [49, 985, 282, 2531, 30, 2]


def test_the_programs_run():
    names = executed("programs.txt")
    assert names["sampled"].text == names["stream"].trace.text
    assert names["found"].engine == "llama.cpp"
