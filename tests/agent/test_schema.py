import random

import pytest
from jsonschema import Draft202012Validator

from talkover.agent.schema import check
from talkover.errors import ToolError


def verdict(schema, value, **root):
    try:
        check({"properties": {"x": schema}, **root}, {"x": value})
    except ToolError as error:
        return str(error)
    return None


def some_value(rng, depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind < 2:
        return rng.choice([None, True, False, 0, 1, 1.0, 2.5, -1, "", "a", "ab", "好"])
    values = [some_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return values if kind == 2 else dict(zip(rng.sample("abc", 3), values, strict=False))


def some_schema(rng, depth=2, references=True):
    if not depth:
        return rng.choice([True, False, {}, {"type": "integer"}, {"type": "string"}])

    def inner():
        return some_schema(rng, depth - 1, references)

    kinds = ["null", "boolean", "integer", "number", "string", "array", "object"]
    bounds = "minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems"
    keywords = {
        "type": rng.choice([rng.choice(kinds), rng.sample(kinds, 3)]),
        "enum": [some_value(rng, 1) for _ in range(4)],
        "const": some_value(rng, 1),
        "items": inner(),
        "properties": {"a": inner(), "b": inner()},
        "additionalProperties": inner(),
        "required": rng.sample("abc", 1),
        "anyOf": [inner(), inner()],
        "allOf": [inner(), inner()],
    } | {name: rng.randrange(3) for name in bounds.split()}
    if references:
        keywords["$ref"] = "#/$defs/a~1b"
    return dict(rng.sample(list(keywords.items()), rng.randrange(4)))


def test_it_agrees_with_a_full_validator_on_the_keywords_it_knows():
    rng, refused = random.Random(1), 0
    for _ in range(500):
        schema, root = some_schema(rng), {"$defs": {"a/b": some_schema(rng, references=False)}}
        reference = Draft202012Validator({"properties": {"x": schema}, **root})
        for value in (some_value(rng) for _ in range(8)):
            fits = verdict(schema, value, **root) is None
            assert fits == reference.is_valid({"x": value}), (schema, root, value)
            refused += not fits
    assert 1000 < refused < 3000


def test_a_malformed_schema_gives_a_verdict_and_no_crash():
    rng, verdicts = random.Random(2), set()
    for _ in range(1000):
        schema = {keyword: some_value(rng) for keyword in some_schema(rng)}
        verdicts.add(verdict(schema, some_value(rng)) is None)
    assert verdicts == {True, False}


def test_a_fault_names_its_place():
    schema = {"items": {"properties": {"unit": {"enum": ["C", "F"]}}}}
    assert verdict(schema, [{}, {"unit": "K"}]) == "bad arguments: x.1.unit: must be one of ['C', 'F']"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": "^(a+)+$"}, "a" * 100 + "!"),
        ({"patternProperties": {"^(a+)+$": False}, "additionalProperties": False}, {"a" * 100 + "!": 1}),
        ({"oneOf": [{"pattern": "a"}, {"pattern": "b"}]}, "a"),
        ({"prefixItems": [{}], "items": False}, [1]),
        ({"type": "int"}, 1),
    ],
)
def test_patterns_are_not_run_and_what_is_not_understood_forbids_nothing(schema, value):
    assert verdict(schema, value) is None


def test_a_reference_to_another_document_is_not_followed(tmp_path):
    (other := tmp_path / "other.json").write_text("false")
    assert verdict({"$ref": other.as_uri()}, 1) is None


def test_a_long_list_that_the_schema_says_nothing_of_costs_no_steps():
    assert verdict({"type": "array"}, [0] * 100_000) is None


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(28)}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"$ref": "#/properties/x"}, 1),
        ({"$ref": "#/$defs/0"}, 1),
        ({"items": {"enum": list(range(5000))}}, [4999] * 5000),
    ],
)
def test_a_schema_that_would_take_long_is_refused(schema, value):
    assert "too large or too deep" in verdict(schema, value, **{"$defs": DOUBLING})
