import itertools
import json
import random
import re

import pytest

from engine.constraints import Constraint, Diagram, TooLarge, closed, diagram
from engine.constraints.tasks import drawings

NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def automaton(schema):
    rule = {"type": "json_schema", "schema": closed(json.dumps(schema))[0]}
    return Constraint.parse(rule).compiled().language


def pattern(source):
    return Constraint.parse({"type": "regex", "pattern": source}).compiled().language


@pytest.mark.parametrize(
    ("schema", "labels"),
    [
        (NUMBER, ["‹number›"]),
        (record(a=INTEGER, b=NUMBER), ['{"a":', "‹integer›", ',"b":', "‹number›", "}"]),
        ({"type": "array", "items": NUMBER}, ["[", "]", "‹number›", ",", "]", "‹number›"]),
    ],
)
def test_a_number_is_one_edge(schema, labels):
    edges = Diagram(automaton(schema)).edges
    assert [edge.label.replace("·?", "") for edge in edges] == labels


@pytest.mark.parametrize("source", [r"-?[0-9]+", r"-?(0|[1-9][0-9]?)", "0|[1-9][0-9]*"])
def test_what_only_resembles_a_number_keeps_its_states(source):
    assert not any("‹" in edge.label for edge in Diagram(pattern(source)).edges)


@pytest.mark.parametrize(
    "schema",
    [
        NUMBER,
        {"type": "array", "items": {"anyOf": [NUMBER, {"type": "null"}]}},
        record(x=INTEGER, y={"type": "array", "items": NUMBER, "maxItems": 2}) | {"required": []},
    ],
)
def test_a_walk_follows_the_edges_and_stops_only_on_json(schema):
    chance, language = random.Random(0), automaton(schema)
    drawn = Diagram(language)
    for _ in range(60):
        text = ""
        while len(text) < 30 and (ranges := language.next_characters(text.encode())):
            text += chr(chance.randint(*chance.choice(ranges)))
            walk = drawn.walk(text.encode())
            assert (walk.node in drawn.finals) == is_json(text), text
            numbers = re.findall(r"-?[0-9][-+.eE0-9]*|-$", text)
            assert (walk.number and [walk.number.text]) == (numbers[-1:] or None)
        edges = [drawn.edges[step[0]] for step in walk.steps if step]
        assert all(a == b or a.target == b.source for a, b in itertools.pairwise(edges))


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(("source", "nodes"), [(r"[\s\S]{1,1400}", 1401), (r"\p{L}{1,30}", 31)])
def test_a_large_automaton_is_minimised_outside_this_process(monkeypatch, source, nodes):
    monkeypatch.delattr(diagram, "minimal")
    assert len(Diagram(pattern(source))) == nodes


def test_an_automaton_with_too_many_edges_is_declined(monkeypatch):
    monkeypatch.setattr(drawings, "MOST_EDGES", 10)
    with pytest.raises(TooLarge, match="so it is not drawn"):
        Diagram.of(pattern("declined[a-z]{9}"))


def test_closing_adds_one_key_to_each_open_object_and_keeps_the_rest_as_typed():
    inner = record(properties={"const": '"}'})
    schema = record(a=inner, b=inner | {"additionalProperties": True}) | {"examples": [inner]}
    text = f"```json\n{json.dumps({'name': 'tool', 'parameters': schema}, indent=2)}\n```"
    edited, objects = closed(text)
    shut = {"additionalProperties": False}
    expected = schema | shut | {"properties": schema["properties"] | {"a": inner | shut}}
    assert (json.loads(edited[7:-3])["parameters"], objects) == (expected, 2)
    assert re.sub(r',\n *"additionalProperties": false', "", edited) == text
