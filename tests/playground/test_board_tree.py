"""The blackboard's tree on the page."""

import pytest

from engine.samplers import BlackboardTree
from tests.playground.visitor import Elements, Visitor, svg_of, text_of

# Greedy decoding takes "yes", and the likeliest text is "ok ok EOS", with 0.4 * 0.7 = 0.28.
YES_OR_OK = """\
ok 0.4
  ok 0.7
    EOS 1
  yes 0.2
    EOS 1
  EOS 0.1
yes 0.5
  ok 0.3
    EOS 1
  yes 0.4
    EOS 1
  EOS 0.3
EOS 0.1"""
# Only the branch that greedy decoding takes is drawn to its end: 0.5 * 0.4 * 0.4 * 0.6 = 0.048.
ONE_BRANCH = "A 0.5\n B 0.4\n  C 0.4\n   <eos> 0.6\nB 0.2\n<eos> 0.01"


@pytest.fixture
def guest(host):
    guest = Visitor(host(), "learn")
    guest.ui.update(lesson="blackboard", on_tree=True, cursor=99)
    return guest


def results(guest):
    cells = Elements(guest.drawn()["board-result"]).found
    texts = [cell["text"] for cell in cells if cell["tag"] == "td"]
    return [*zip(texts[1::3], texts[2::3], strict=True)]


def test_two_beams_find_what_greedy_decoding_misses(guest):
    guest.ui["tree"] = YES_OR_OK
    assert results(guest) == [("ok ok EOS", "0.28"), ("yes yes EOS", "0.2"), ("ok ok EOS", "0.28")]


def test_a_branch_that_stops_early_does_not_win(guest):
    guest.ui["tree"] = ONE_BRANCH
    assert results(guest) == [("A B C <eos>", "0.048")] * 3
    assert "does not say what follows 'B'" in text_of(guest.drawn()["board-result"])


@pytest.mark.parametrize("width", [240, 340, 460, 900])
@pytest.mark.parametrize(
    "text", [YES_OR_OK, "<b>&amp; 1", "\n".join(" " * n + "a 0.5" for n in range(40))]
)
def test_the_drawing_is_no_wider_than_its_panel(guest, text, width):
    guest.ui["tree"] = text
    drawing = svg_of(guest.drawn(widths={"board-tree": width})["board-tree"])
    assert float(drawing.get("width")) <= width
    assert all(line.split()[0] in "".join(drawing.itertext()) for line in text.splitlines())


def test_a_tree_is_read_once_for_all_its_panels_and_steps(guest, monkeypatch):
    read, texts = BlackboardTree.read, []
    monkeypatch.setattr(BlackboardTree, "read", lambda text: texts.append(text) or read(text))
    for cursor in (0, 1):
        guest.ui.update(tree="once 0.5\n  only 0.5", cursor=cursor)
        guest.drawn()
    assert len(texts) == 1
