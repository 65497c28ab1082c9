import http.server
import json
import random
import threading
from pathlib import Path

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, ValidationError

from engine import DecodingError, Recipe
from engine.bench.masks import coverage
from engine.constraints import Constraint

SHARED = Path(__file__).parents[4] / "shared" / "data" / "schemas.jsonl"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def rule(schema, backend="auto"):
    return Constraint.parse({"type": "json_schema", "schema": schema, "backend": backend})


CHAIN = {
    "$ref": "#/$defs/0",
    "$defs": {**{str(n): closed(a={"$ref": f"#/$defs/{n + 1}"}) for n in range(5)}, "5": NUMBER},
}


@pytest.mark.parametrize(
    ("schema", "backend", "valid", "invalid"),
    [
        (
            closed(a=TEXT, b={"type": ["integer", "null"]}),
            "outlines-core",
            '{"a": "x\\n", "b":null}',
            '{"a":"x"}',
        ),
        (CHAIN, "outlines-core", '{"a":' * 5 + "1" + "}" * 5, '{"a":' * 4 + "{}" + "}" * 4),
        (closed(a=NUMBER) | {"type": ["object", "null"]}, "outlines-core", "null", "{}"),
        ({"type": "number"}, "outlines-core", "3.14", "3."),
        ({"type": "number", "minimum": 0}, "llguidance", "1", "-1"),
        ({"type": "string", "pattern": "cat|dog"}, "llguidance", '"a cat"', '"cat'),
        ({"type": "string", "pattern": r"^\d$"}, "llguidance", '"3"', '"٣"'),
        ({"allOf": [NUMBER, NUMBER]}, "llguidance", "7", "00"),
        ({"type": "string", "format": "date"}, "llguidance", '"2024-02-28"', '"2024-02-31"'),
        (
            {"type": "object", "properties": {"a": TEXT}},
            "llguidance",
            '{"a":"","b":[1]}',
            '{"a":1}',
        ),
        (closed(a={}), "llguidance", '{"a":1}', '{"a":true'),
        ({"type": "string", "enum": ["a", 1]}, "llguidance", '"a"', "1"),
        ({"const": {"a.b": 1}}, "llguidance", '{"a.b":1}', '{"axb":1}'),
        (closed(**{'a"b': NUMBER}), "llguidance", '{"a\\"b":1}', '{"a"b":1}'),
        ({"type": "array", "items": {"$ref": "#"}}, "llguidance", "[" * 9 + "]" * 9, "[1]"),
        (
            {"type": "string", "maxLength": 10_000},
            "llguidance",
            f'"{"a" * 10_000}"',
            f'"{"a" * 10_001}"',
        ),
        (
            {
                "type": "integer",
                "minimum": 5,
                "x-guidance": {"whitespace_pattern": "x*"},
                "depth": 9,
            },
            "llguidance",
            "5",
            "x5",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_auto_takes_a_backend_that_is_right(engine, schema, backend, valid, invalid):
    assert rule(schema).compiled().backend == backend
    assert [engine.check(rule(schema), text).accepted for text in (valid, invalid)] == [True, False]
    assert next(each.status for each in rule(schema).validity([valid, invalid])) == "valid"


def random_schema(chance, depth):
    low = chance.randrange(3)
    leaves = [
        NUMBER,
        {"type": "boolean"},
        {"enum": ["a.", 1, None]},
        {"const": 'q"'},
        TEXT | {"minLength": low, "maxLength": 2},
        TEXT | {"minLength": low},
    ]
    if not depth:
        return chance.choice(leaves)
    a, b = (random_schema(chance, chance.randrange(depth)) for _ in range(2))
    lengths = chance.choice(
        [{}, {"minItems": low}, {"maxItems": low}, {"minItems": low, "maxItems": 2}]
    )
    return chance.choice(
        [
            closed(a=a, b=b) | {"required": chance.sample("ab", low)},
            {"type": "array", "items": a, **lengths},
            {"anyOf": [a, b]},
        ]
    )


def random_value(chance, depth):
    if not depth:
        return chance.choice([1, -20, True, None, "", "a.", "ab", 'q"', "é", "abc"])
    inner = [random_value(chance, chance.randrange(depth)) for _ in range(chance.randrange(4))]
    return chance.choice([inner, dict(zip(chance.choice(["ab", "b", "abc"]), inner, strict=False))])


@pytest.mark.parametrize("seed", range(30))
def test_what_the_audit_passes_is_exact(seed):
    chance = random.Random(seed)
    schema = random_schema(chance, 2)
    compiled, oracle = rule(schema).compiled(), jsonschema.Draft202012Validator(schema)
    assert compiled.backend == "outlines-core"
    for value in (random_value(chance, chance.randrange(3)) for _ in range(300)):
        text = json.dumps(value, ensure_ascii=False)
        assert compiled.language.check(text).accepted == oracle.is_valid(value), (schema, text)


def test_a_keyword_that_nothing_enforces_is_refused_by_name_or_warned_of():
    schema = closed(tags={"type": "array", "items": NUMBER, "uniqueItems": True})
    with pytest.raises(
        DecodingError, match="Neither backend can enforce uniqueItems at #/properties/tags"
    ):
        rule(schema).compiled()
    for backend in ("outlines", "llguidance"):
        assert "uniqueItems" in rule(schema, backend).compiled().warnings[0]
    assert "non-unique" in rule(schema).validity(['{"tags":[1,1]}'])[0].detail


@pytest.mark.parametrize(
    "constraint",
    [{"type": "json"}, rule({"type": "array"}), rule({"type": "array", "items": NUMBER})],
)
def test_white_space_is_bounded(engine, constraint):
    assert engine.check(constraint, "[1, 2]").accepted
    assert not engine.check(constraint, f"[1,{' ' * 21}2]").accepted


class Pet(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str


class Owner(BaseModel):
    model_config = ConfigDict(extra="forbid")
    pet: Pet | None


OWNER = Owner.model_json_schema()


@pytest.mark.parametrize(
    "given",
    [
        Owner,
        "\ufeff```json\r\n" + json.dumps(OWNER, indent=1).replace("\n", "\r\n") + "\r\n```\r\n",
        {"type": "json_schema", "json_schema": {"name": "owner", "strict": True, "schema": OWNER}},
        {
            "model": "x",
            "response_format": {"type": "json_schema", "json_schema": {"schema": OWNER}},
        },
        {"name": "owner", "schema": OWNER},
        {"text": {"format": {"type": "json_schema", "schema": OWNER}}},
        {"tools": [{"type": "function", "function": {"parameters": OWNER}}]},
    ],
)
def test_schemas_work_as_they_are_handed_over(given):
    recipe = Recipe(prompt="x", constraint={"type": "json_schema", "schema": given})
    assert recipe.model_dump()["constraint"]["schema"] == OWNER
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
    assert recipe.constraint.compiled().backend == "outlines-core"


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ('{"type": "object",\n}', "line 2, column 1|line 1, column 18"),
        ({"type": "strng"}, "not valid at #/type"),
        ("[1]", "must be a JSON object"),
        ({"$ref": "#/$defs/gone"}, "does not exist"),
        ('{"items":' * 70 + "{}" + "}" * 70, "limit of 64"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, "nested"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_schema_is_explained(schema, said):
    with pytest.raises((DecodingError, ValidationError), match=said):
        rule(schema).compiled()


def test_a_remote_reference_is_never_fetched():
    asked = []

    class Counting(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Counting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        remote = rule({"$ref": f"http://127.0.0.1:{server.server_port}/schema.json"})
        with pytest.raises(DecodingError, match="never fetched"):
            remote.compiled()
        assert remote.validity(["1"])[0].status == "unchecked"
        server.shutdown()
    assert asked == []


@pytest.mark.skipif(not SHARED.exists(), reason="the real schemas are not part of the project")
def test_real_schemas():
    found = coverage(SHARED, lambda *_: None)
    assert found["invalid_accepted"] == 0
    assert found["right"] >= 0.9 * found["schemas"]


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (TEXT | {"format": "date-time"}, '"2000-02-29T00:00:00Z"', '"2023-02-29T00:00:00Z"'),
        (TEXT | {"format": "date"}, '"2024-02-29"', '"1900-02-29"'),
        (TEXT | {"format": "date"}, '"0001-12-31"', '"0000-01-01"'),
        (TEXT | {"format": "uri"}, '"https://a.example/b"', '"not a uri"'),
        (TEXT | {"format": "duration"}, '"P1D"', '"x"'),
        (TEXT | {"format": "hostname"}, '"a.example"', '"a b"'),
        (TEXT | {"maxLength": 2.0}, '"ab"', '"abc"'),
        ({"type": "number"}, "1e5", "1e"),
    ],
)
def test_the_mask_and_the_checker_both_know_these(engine, schema, valid, invalid):
    assert [engine.check(rule(schema), text).accepted for text in (valid, invalid)] == [True, False]
    assert [each.status for each in rule(schema).validity([valid, invalid])] == ["valid", "invalid"]


def test_what_is_not_enforced_is_said():
    assert "any JSON passes" in rule({"name": "string"}).compiled().warnings[0]
    behind = TEXT | {"pattern": "^.+(?<=a)$"}
    assert "pattern" in rule(behind, "llguidance").compiled().warnings[0]
