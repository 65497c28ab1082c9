import pytest

from engine import DecodingError
from engine.limits import Limits


def test_a_public_host_bounds_the_prompt_and_the_output():
    assert Limits.from_environment({}).prompt_tokens is None
    limits = Limits.from_environment({"SPACE_ID": "a/b", "PLAYGROUND_MAX_OUTPUT_TOKENS": " 100 "})
    assert (limits.prompt_tokens, limits.output_tokens) == (2048, 100)


@pytest.mark.parametrize("value", ["0", "-1", "1.5", "many"])
def test_a_bad_limit_is_named(value):
    with pytest.raises(DecodingError, match=f"PLAYGROUND_MAX_LANES must be .* got '{value}'"):
        Limits.from_environment({"PLAYGROUND_MAX_LANES": value})
