"""Checking a text against a schema."""

import json
from typing import Any


def by_schema(texts: list[str], schema: Any, draft: str) -> list[str]:
    from decimal import Decimal

    import jsonschema
    from referencing import Registry

    def exact(text: str) -> Any:
        """In binary floats 0.3 is no multiple of 0.1."""

        def number(digits: str) -> int | Decimal:
            value = Decimal(digits)
            return int(value) if abs(value.adjusted()) < 400 and value == int(value) else value

        return json.loads(text, parse_float=number, parse_constant=int)

    # With no registry of its own, jsonschema fetches a remote $ref.
    options = {"registry": Registry(), "format_checker": jsonschema.FormatChecker()}
    validator = getattr(jsonschema, draft)(exact(json.dumps(schema)), **options)

    def fault(text: str) -> str:
        try:
            value = exact(text)
        except ValueError:
            return "it is not JSON"
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return "" if error is None else f"at {error.json_path}, {error.message[:200]}"

    return [fault(text) for text in texts]
