"""Schemas as other tools write them. The oracles are jsonschema, pydantic, `re` and Decimal."""

import datetime
import enum
import importlib
import itertools
import json
import operator
import random
import re
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from engine import DecodingError
from engine.constraints import Constraint, child
from engine.constraints.sandbox import Refused, Sandbox
from engine.constraints.schema import with_typed_place
from engine.constraints.tasks import schemas as tasks

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
LOCAL_TIME = TEXT | {"format": "time", "pattern": r"^(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?$"}


@pytest.fixture(autouse=True)
def _no_child(monkeypatch):
    """Thousands of small schemas are compiled here, and a process for each would take minutes."""

    def run(self, task, share=1.0, **arguments):
        module, function = child._RELEASED.get(task, task).split(".")
        call = getattr(importlib.import_module(f"engine.constraints.tasks.{module}"), function)
        try:
            return json.loads(json.dumps(call(**json.loads(json.dumps(arguments)))))
        except ValueError as error:
            raise Refused(str(error)) from None

    monkeypatch.setattr(Sandbox, "run", run)


def rule(schema, backend="auto"):
    return Constraint.parse({"type": "json_schema", "schema": schema, "backend": backend})


def mask_of(schema):
    """Whether the mask lets a text through."""
    try:
        language = rule(schema).compiled().language
    except DecodingError as error:
        if not str(error).startswith("No text can match"):
            raise
        return lambda text: False
    return lambda text: language.may_stop(text.encode())


def written(value):
    return json.dumps(value, ensure_ascii=False)


def assert_judged(schema, valid, invalid):
    texts, verdicts = [*map(written, [*valid, *invalid])], [True] * len(valid)
    verdicts += [False] * len(invalid)
    assert list(map(mask_of(schema), texts)) == verdicts
    assert [not fault for fault in rule(schema).faults(texts)] == verdicts


COMPARISONS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda value, step: value % step == 0,
}


def random_decimal(chance):
    decimals = "".join(chance.choices("00159927", k=chance.randrange(4)))
    return Decimal(f"{chance.choice('+-')}{chance.choice([0, 0, 1, 9, 10, 37, 99])}.{decimals}")


def test_bounds_and_multiples_are_those_of_decimal_arithmetic():
    chance = random.Random(0)
    for _ in range(300):
        ends = sorted([random_decimal(chance), random_decimal(chance)])
        keys = [chance.choice([*list(COMPARISONS)[n : n + 2] * 2, None]) for n in (0, 2)]
        limits = {key: end for key, end in zip(keys, ends, strict=True) if key}
        if chance.random() < 0.3:
            limits["multipleOf"] = Decimal(chance.choice(["0.01", "0.25", "2.5", "3", "0.005"]))
        kind = chance.choice(["number", "number", "number", "integer"])
        passes = mask_of({"type": kind, **{key: float(each) for key, each in limits.items()}})
        steps = [Decimal(10) ** -n for n in range(5)]
        values = {random_decimal(chance) for _ in range(20)} | {
            end.quantize(step, "ROUND_DOWN") + n * step
            for end, step, n in itertools.product([*ends, Decimal(0)], steps, (-1, 0, 1))
        }
        for value in sorted(values):
            valid = all(COMPARISONS[key](value, each) for key, each in limits.items())
            valid &= kind == "number" or value % 1 == 0
            shortest = format(value.normalize() + 0, "f")
            padded = shortest + ("0" if "." in shortest else ".0")
            assert passes(shortest) == valid, (kind, limits, shortest)
            if not valid or (kind == "number" and "multipleOf" not in limits):
                assert passes(padded) == valid, (kind, limits, padded)
            if value == 0 and not valid:
                assert not passes("-0"), (kind, limits)


def random_schema(chance, depth):
    leaves = [
        *(TEXT, WHOLE, {}, {"not": {}}, {"const": "a"}, {"enum": ["b", 1]}, {"const": 2}),
        *({"type": "null"}, {"maximum": 1.55}, {"pattern": r"^(?!a\b)"}, {"$ref": "#/$defs/list"}),
    ]
    if not depth:
        return chance.choice(leaves)
    first, second = (random_schema(chance, chance.randrange(depth)) for _ in range(2))
    names = chance.choice(
        [
            *({"enum": ["a", "ab", 1]}, {"const": "b"}, {"pattern": "b"}, {"maxLength": 1}, False),
            *({"pattern": "^a", "minLength": 2}, {"anyOf": [{"const": "a"}, {"pattern": "^b"}]}),
        ]
    )
    extras = [
        *({"required": ["a"]}, {"additionalProperties": second}, {"propertyNames": names}),
        *({"additionalProperties": False}, {"patternProperties": {"b$": second}}),
    ]
    one, other = (
        {"type": "object", "properties": {"a": value}}
        | {key: each for extra in chance.sample(extras, 2) for key, each in extra.items()}
        for value in (first, second)
    )
    return chance.choice(
        [
            *(one, one | {"propertyNames": names}, {"oneOf": [first, second]}),
            *({"oneOf": [one, other]}, {"anyOf": [first, second]}),
            {"oneOf": [one, other], "discriminator": {"propertyName": "a"}},
        ]
    )


def test_random_schemas_admit_what_jsonschema_does():
    chance, compiled = random.Random(0), 0
    leaves = ["a", "b", "ab", "a b", 1, 2, 1.5, None, [], [[]]]
    for _ in range(120):
        schema = random_schema(chance, 2)
        schema = {**schema, "$defs": {"list": {"type": "array", "items": {"$ref": "#/$defs/list"}}}}
        try:
            passes = mask_of(schema)
        except DecodingError as error:
            assert re.search("oneOf|not disjoint", str(error)), schema  # noqa: PT017
            continue
        compiled += 1
        oracle = jsonschema.Draft202012Validator(schema)
        objects = []
        for _ in range(60):
            keys = sorted(chance.sample(["a", "b", "ab", 'é"'], chance.randrange(3)))
            objects.append({key: chance.choice([*leaves, *objects[:6]]) for key in keys})
        for value in [*leaves, *objects]:
            if passes(written(value)):
                assert oracle.is_valid(value), (schema, value)
            elif "discriminator" not in str(schema):
                assert not oracle.is_valid(value), (schema, value)
    assert compiled > 60


class Colour(enum.StrEnum):
    RED = "red"
    TEAL = "teal"


class Leaf(BaseModel):
    kind: Literal["leaf"] = "leaf"
    weight: float = Field(gt=0, le=0.75)


class Fork(BaseModel):
    kind: Literal["fork", "split"] = "fork"
    parts: list[Annotated["Leaf | Fork", Field(discriminator="kind")]] = []


class Old(BaseModel):
    kind: Literal["leaf"] = "leaf"
    version: Literal[1] = 1


class New(BaseModel):
    kind: Literal["leaf"] = "leaf"
    version: Literal[2] = 2


Versioned = Annotated[Old | New, Field(discriminator="version")]
ID = "123e4567-e89b-12d3-a456-426614174000"


@pytest.mark.parametrize(
    ("kind", "valid", "invalid"),
    [
        (dict[Colour, int], [{}, {"teal": 1, "red": 2}], [{"blue": 1}, {"red": "x"}]),
        (dict[uuid.UUID, int], [{ID: 1}], [{ID[1:]: 1}]),
        (dict[datetime.date, int], [{"2024-02-29": 1}], [{"2023-02-29": 1}, {"2024-04-31": 1}]),
        (
            dict[Annotated[str, StringConstraints(pattern="^a", max_length=3)], int],
            [{"a": 1, 'a"\n': 2}],
            [{"abcd": 1}, {"a": "x"}],
        ),
        (
            Annotated[Leaf | Fork, Field(discriminator="kind")],
            [{"kind": "split", "parts": [{"kind": "leaf", "weight": 0.7}, {"kind": "fork"}]}],
            [{"weight": 0.5}, {"kind": "leaf", "weight": 0}],
        ),
        (
            Annotated[Versioned | Fork, Field(discriminator="kind")],
            [{"kind": "leaf", "version": 2}, {"kind": "fork"}],
            [{"kind": "leaf"}, {"kind": "leaf", "version": 3}],
        ),
        (datetime.time, ["12:00:00Z", "09:30:00.5+01:00"], ["12:00:60Z", "24:00:00Z"]),
    ],
    ids=["enum keys", "uuid keys", "date keys", "short keys", "tree", "nested unions", "time"],
)
def test_pydantic_agrees(kind, valid, invalid):
    adapter = TypeAdapter(kind)
    assert_judged(adapter.json_schema(), valid, invalid)
    for value in valid:
        adapter.validate_json(written(value))
    for value in invalid:
        with pytest.raises(ValidationError):
            adapter.validate_json(written(value))


@pytest.mark.parametrize(
    ("pattern", "letters"),
    [
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "-.01a"),
        (r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,1}|(?=[\d.]{1,4}0*$)\d{0,1}\.\d{0,2}0*$)", "-.01a"),
        (r"^(?!\.)(?!.*\.\.)[a-z.]*[a-z]@[a-z]+$", "a.@é"),
        (r"^P(?:\d+W|(?!.*W)(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?)?)$", "P1WTH"),
        (r"\bab?\b", 'ab "é'),
        (r"^(a|b$)c*|\\(?!\n)", "abc\\\n"),
        (r"^$|^(?:ab)*$", "ab"),
        (r"^(?=a)(?!a)", "ab"),
    ],
)
def test_a_patterns_assertions_are_those_of_re(pattern, letters):
    passes = mask_of(TEXT | {"pattern": pattern})
    texts = ["".join(each) for n in range(6) for each in itertools.product(letters, repeat=n)]
    faults = rule(TEXT | {"pattern": pattern}).faults(list(map(written, texts)))
    for text, fault in zip(texts, faults, strict=True):
        matches = bool(re.search(pattern.replace("$", r"\Z"), text, re.ASCII))
        assert passes(written(text)) == (not fault) == matches, text


def api(name, **schemas):
    return {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}


def part(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (TEXT | {"nullable": True, "minLength": 2}, [None, "ab"], ["a", 1]),
        (TEXT | {"nullable": False}, ["a"], [None]),
        (TEXT | {"nullable": True, "enum": ["a"]}, ["a"], [None]),
        (TEXT | {"nullable": True, "enum": ["a", None]}, ["a", None], ["b"]),
        (api("A", A={"allOf": [part("B")], "nullable": True}, B=WHOLE), [None, 1], ["a"]),
        (
            api("A", A={"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": 0.5}),
            [0.5, 0.01],
            [0, 0.51],
        ),
        ({"type": "number", "minimum": 2**53 + 1}, [2**53 + 2], [2**53]),
        ({"type": "number", "maximum": 2**53 + 3}, [2**53 + 2], [2**53 + 4]),
        ({"type": "number", "maximum": 3.4e38, "minimum": -3.4e38}, [0, -12.5], [10**39]),
        (
            api(
                "Pet",
                Pet={"oneOf": [part("Cat"), part("Dog")], "discriminator": {"propertyName": "is"}},
                Named={"properties": {"is": TEXT}, "required": ["is"]},
                Cat={"allOf": [part("Named"), {"properties": {"is": {"enum": ["cat"]}}}]},
                Dog={"allOf": [part("Named"), {"properties": {"is": {"enum": ["dog"]}}}]},
            ),
            [{"is": "cat"}, {"is": "dog"}],
            [{"is": "cow"}, {}, 1],
        ),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "type": "array",
                "items": {"$ref": "#"},
                "nullable": True,
            },
            [[None, [None]]],
            [[1]],
        ),
        ({"anyOf": [{"not": {}}, TEXT], "nullable": True}, [None, "a"], [1]),
        (
            {
                "$id": "https://shop.invalid/order",
                "items": {"$ref": "line"},
                "$defs": {
                    "n": TEXT,
                    "line": {"$id": "line", "$ref": "#/$defs/n", "$defs": {"n": WHOLE}},
                },
            },
            [[1]],
            [["a"]],
        ),
        (
            {"propertyNames": {"enum": ["x", "y"]}, "required": ["x", "y"], "type": "object"},
            [{"x": 1, "y": 2}],
            [{"x": 1}, {"x": 1, "y": 2, "z": 3}],
        ),
        (TEXT | {"pattern": r"^\p{Lu}\w\s$"}, ["Éa\u00a0"], ["Éé ", "éa "]),
        ({"patternProperties": {r"^\w+$": WHOLE}}, [{"é": "x", "a": 1}], [{"a": "x"}]),
        (
            {"patternProperties": {r"^\w$": TEXT, "^É$": {}}, "additionalProperties": WHOLE},
            [{"é": 1}, {"É": None}, {"a": "x"}],
            [{"é": "x"}, {"a": 1}],
        ),
        (
            {"patternProperties": {r"^\p{L}+$": WHOLE}, "additionalProperties": False},
            [{"é": 1}],
            [{"é": "x"}, {"é1": 1}, {"a\n": 1}],
        ),
        (TEXT | {"format": "hostname"}, ["a." * 126 + "a"], ["a." * 126 + "ab"]),
        (TEXT | {"format": "hostname", "pattern": r"\.org$"}, ["a.org"], ["a." * 126 + "org"]),
        ({"type": "number", "minimum": 5e-324}, [0.001, 3], [0, -1]),
        ({"type": "number", "maximum": -5e-324}, [-0.001, -3], [0, 1]),
        (WHOLE | {"minimum": -(2**63)}, [0, -(10**18)], [-(2**63) - 1]),
        (WHOLE | {"multipleOf": 0.07}, [0, 7, -21], [1, 8]),
        ({"guided_json": WHOLE, "model": "x"}, [1], ["a"]),
        ({"extra_body": {"structured_outputs": {"json": json.dumps(WHOLE)}}}, [1], ["a"]),
        ({"name": "tool", "inputSchema": WHOLE}, [1], ["a"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_schemas_of_openapi_zod_and_servers(schema, valid, invalid):
    assert_judged(schema, valid, invalid)


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"properties": {"a": {"type": "strng"}}}, '"strng" is not one of array, boolean, integer'),
        ({"type": ["null", "strng"]}, '"strng" is not one of array, boolean, integer'),
        (LOCAL_TIME, "at #: the format time needs an offset .* remove the format"),
        (
            {"type": "object", "properties": {"at": LOCAL_TIME}, "required": ["at"]},
            "at #/properties/at: the format time needs an offset",
        ),
        (TEXT | {"format": "date", "maxLength": 3}, "format date and maxLength 3 exclude"),
        (TEXT | {"allOf": [{"pattern": "^a"}, {"pattern": "^b"}]}, "exclude one another.$"),
        ({"multipleOf": 0.14}, "multipleOf at # .llguidance cannot count exactly in steps of 0.14"),
        ({"type": "number", "minimum": 1e30}, "too far from zero"),
        ({"type": "number", "minimum": 1e-300, "maximum": 1e-200}, "too fine"),
        (api("A", A={"type": "strng"}), "not valid at #/components/schemas/A/type"),
        (api("A", A={"uniqueItems": True}), "enforce uniqueItems at #/components/schemas/A"),
        ({"oneOf": [WHOLE, {"type": "number"}]}, "enforce oneOf at #"),
        ({"propertyNames": {"format": "uri"}}, "propertyNames at # .the format 'uri'"),
        ({"propertyNames": {"const": "a"}, "minProperties": 2}, "written twice"),
        ({"items": {"pattern": r"^(?!a{3000})"}}, "pattern at #/items .* too large"),
        ('\ufeff\r\n```json\r\n\r\n{"type":\r\n  strng}\r\n```', "line 5, column 3"),
        ("\n\n{", "line 3, column 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_enforced_is_refused_by_name(schema, said):
    with pytest.raises((DecodingError, ValidationError), match=said):
        rule(schema).compiled()


def test_the_final_check_finds_a_wrong_rewriting(monkeypatch):
    monkeypatch.setattr(tasks, "flattened", lambda *_: dict(TEXT))
    mistaken = rule(WHOLE | {"nullable": True, "title": "Rewritten wrongly"})
    assert mistaken.check('"a"').accepted
    assert [each.status for each in mistaken.validity(['"a"', "null"])] == ["invalid", "valid"]


class Crew(BaseModel, extra="forbid"):
    name: str
    age: int | None = None


class Ship(BaseModel):
    crew: list[Crew] = Field(max_length=2)
    cargo: Annotated[Leaf | Fork, Field(discriminator="kind")] | None = None
    flags: dict[Colour, int] = {}


SPELLING = "It is valid, and only its spelling is refused.*"


@pytest.mark.parametrize(
    ("schema", "marked", "said"),
    [
        (
            Crew,
            '{\n  "name": "é",\n  "age": ▸"36"\n}',
            r'at \$.age, "36" is not .*"integer" or "nu',
        ),
        (Crew, '{\n  "age": 1\n▸}', r'at \$, the required key "name" is missing'),
        (Crew, '{\n  "name": "",\n  ▸"rank": 1\n}', 'the key "rank" is not allowed'),
        (Crew, '{\n  "age": ▸true,\n  "name": 1\n}', r"\$.age, true is not"),
        (Crew, '{\n  "name": "a"\n  ▸"age": 1\n}', "not JSON: a comma or a closing bracket"),
        (Crew, '{\n  "name": "a▸', "ends too soon.*never closed"),
        (Crew, '{"name": ▸1', "expected"),
        (Crew, '{\n  "name": ▸5,\n  "age": ', r'at \$.name, 5 is not of type "string"'),
        (Ship, '{"crew": [{"name": ▸[], "age": 1}, {"na', r"\$.crew\[0\].name, \[\] is not"),
        (Crew, '{\n  "name": "a, ]",\n  "age": ▸', "ends too soon"),
        (Crew, '{▸\n  "name": "a"\n}', f"{SPELLING}indentation"),
        (Crew, '{▸"age": 1, "name": "a"}', f"{SPELLING}order"),
        (Ship, '{"crew": [], "flags": {}, ▸"cargo": null}', f"{SPELLING}order"),
        (Crew, r'{"name": "\▸u00e9"}', f"{SPELLING}as itself"),
        (Crew, '{"name": "", "age": ▸1.0}', f"{SPELLING}zeros"),
        (Ship, '{"crew": [{"name": "a"}, {"name": ▸null}]}', r"\$.crew\[1\].name, null is not"),
        (Ship, '{"crew": ▸[{"name":""},{"name":""},{"name":""}]}', "maxItems is 2"),
        (
            Ship,
            '{"crew": [], "flags": {"red": 1, ▸"blue": 2}}',
            'key "blue" is not "red" or "teal"',
        ),
        (Ship, '{"crew": [], "cargo": {"kind": ▸"hay"}}', '"leaf" or "fork" or "split"'),
        (
            Ship,
            '{"crew": [], "cargo": {"kind": "leaf", "weight": ▸0.80}}',
            r"\$.cargo.weight, 0.80 is greater than the maximum of 0.75",
        ),
        (Ship, '{"crew": [], "cargo": {▸}}', "valid, but the mask is stricter"),
        ({"properties": {"a": False}}, '{"b": 1, "a": ▸2}', r"\$.a, 2 is not allowed"),
        (None, '{\n  "a": ▸NaN\n}', "JSON has no NaN"),
        (None, "{▸'a': 1}", "a key in double quotes"),
        ({"items": {"anyOf": [TEXT, {"not": {}}]}}, "[▸1]", 'not of type "string"'),
        (None, "[1]▸\n", f"{SPELLING}white space"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_marks_its_cause(engine, schema, marked, said):
    text, position = marked.replace("▸", ""), marked.index("▸")
    found = engine.check(rule(schema) if schema else {"type": "json"}, text)
    assert (found.accepted, found.position) == (False, position), found.message
    assert found.character == (text[position : position + 1] or None)
    assert re.search(said, found.message)


def test_the_whole_of_a_wrong_value_is_blamed(engine):
    text = json.dumps({"name": ["A", "B"]}, indent=2)
    start, end = engine.check(rule(Crew), text).span
    assert json.loads(text[start:end]) == ["A", "B"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"propertyNames": {"pattern": "^[a-z]+$"}, "additionalProperties": WHOLE},
        {"properties": {"a": WHOLE}, "patternProperties": {"^b": TEXT}, "required": ["a"]},
        {"properties": {"a": {}}, "patternProperties": {"^b": TEXT}, "additionalProperties": False},
        {"patternProperties": {"^b": TEXT}, "additionalProperties": WHOLE},
        {"prefixItems": [WHOLE], "items": TEXT, "minItems": 1},
        {"items": [WHOLE], "additionalItems": False},
        WHOLE | {"minimum": 1, "exclusiveMinimum": True, "maximum": 3, "exclusiveMaximum": True},
    ],
    ids=lambda value: ",".join(value),
)
def test_the_order_of_keywords_changes_no_verdict(keywords):
    chance = random.Random(0)
    values = [1, 2, 3, [], [1], [1, 2], [1, "x"], ["x"], {}, {"a": 3, "b": "x"}, {"a": 3, "b": 1}]
    values += [{key: value} for key in "abC" for value in (3, "x")]
    applicators = [
        {"allOf": [{"type": ["object", "array", "integer"]}]},
        {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"$ref": "#/definitions/any", "definitions": {"any": {}}},
    ]
    is_old = "additionalItems" in keywords or "minimum" in keywords
    draft = jsonschema.Draft4Validator if is_old else jsonschema.Draft202012Validator
    for applicator in applicators[: 2 if is_old else 3] * 8:  # in draft 4, `$ref` stands alone
        entries = [*keywords.items(), *applicator.items()]
        schema = dict(chance.sample(entries, len(entries)))
        passes, oracle = mask_of(schema), draft(schema)
        for value in values:
            spellings = [value]
            if isinstance(value, dict):  # the order of an object's own keys does follow the schema
                spellings.append(dict(reversed(value.items())))
            verdict = any(passes(written(each)) for each in spellings)
            assert verdict == oracle.is_valid(value), (schema, value)


def test_a_decimal_step_is_exact_or_refused_by_name():
    refused = []
    for cents in range(1, 60):
        try:
            passes = mask_of({"type": "number", "multipleOf": cents / 100, "maximum": 1.5})
        except DecodingError as error:
            assert "cannot count exactly" in str(error)  # noqa: PT017
            refused.append(cents)
            continue
        passed = [n for n in range(-50, 200) if passes(f"{n / 100:g}")]
        assert passed == [n for n in range(-50, 151) if n % cents == 0]
    assert set(refused) <= {14, 23, 46, 47, 53, 57}


@pytest.mark.parametrize("backend", ["auto", "outlines", "llguidance"])
@pytest.mark.parametrize(
    "schema",
    [{"pattern": "a(b"}, {"patternProperties": {"a(b": {}}}, {"propertyNames": {"pattern": "a(b"}}],
)
def test_a_typo_in_a_pattern_is_an_error_under_every_backend(schema, backend):
    with pytest.raises(DecodingError, match=r"not valid at #/.*never closed, at character 2 of"):
        rule(schema, backend).compiled()


@pytest.mark.parametrize(
    "schema", [{"pattern": "^[a-z&&[^b]]+$"}, {"patternProperties": {"[a-z&&[^b]]": {}}}]
)
def test_an_intersection_of_sets_is_refused_since_json_schema_has_none(schema):
    with pytest.raises(DecodingError, match="intersection of sets is not supported"):
        rule(schema).compiled()


def test_an_optional_string_that_can_never_be_written_is_named():
    why = rule({"properties": {"at": LOCAL_TIME}}).compiled().why
    assert "at #/properties/at: the format time needs an offset" in why


def test_unevaluated_keys_are_never_judged_by_another_reading_of_a_pattern():
    closed = rule({"patternProperties": {r"^\w$": WHOLE}, "unevaluatedProperties": False})
    statuses = [closed.validity([text])[0].status for text in ('{"a":1}', '{"-":1}', '{"é":""}')]
    assert statuses == ["valid", "invalid", "unchecked"]


@pytest.mark.parametrize(
    "marked",
    [
        '{"properties": {\n "a": {},\n "a/b c": {"type": ▸"strng"}}}',
        '\n```json\n{"name": "x", "schema":\n {"anyOf": [{}, {"pattern": ▸"a(b"}]}}\n```',
        '{"items": {\n  "type": "array", "uniqueItems": ▸true}}',
        '{"title": "é😀", "$ref": ▸"#/gone"}',
        '{"type": "array", "minItems": 1, "items":\n ▸' + json.dumps(LOCAL_TIME) + "}",
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_in_a_schema_is_found_in_the_typed_text(marked):
    typed, lines = marked.replace("▸", ""), marked.partition("▸")[0].split("\n")
    with pytest.raises(DecodingError) as caught:
        rule(typed).compiled()
    placed = with_typed_place(str(caught.value), typed)
    assert re.findall(r"line \d+, column \d+", placed) == [
        f"line {len(lines)}, column {len(lines[-1]) + 1}"
    ]
