"""`apply_chain`'s input, and stages that a user defines."""

import math

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from engine import DecodingError, Recipe, apply_chain, problems, why_not
from engine.extend import Stage, parameter
from tests import tiny


def bias(**entry):
    return {"chain": [{"type": "logit_bias", "bias": [entry]}]}


@pytest.mark.parametrize(
    ("given", "field", "words"),
    [
        ({"logits": []}, "logits", "one row"),
        ({"logits": [[1, 2]]}, "logits", "(1, 2)"),
        ({"logits": ["a"]}, "logits", "must be numbers"),
        ({"logits": [0, math.nan]}, "", "NaN"),
        ({"logits": [0, math.inf]}, "", "+inf"),
        ({"prompt": [3]}, "prompt", "0 to 2"),
        ({"prompt": "text"}, "prompt", "token ids"),
        ({"output": [-1]}, "output", "-1"),
        ({"output": [0.5]}, "output", "0.5"),
        ({"output": [None]}, "output", "None"),
        ({"output": [[0, 1]]}, "output", "[0, 1]"),
        ({"end_tokens": [7]}, "end_tokens", "7"),
        ({"end_tokens": 2}, "end_tokens", "list"),
        ({"seed": -1}, "seed", "-1"),
        ({"seed": 0.5}, "seed", "0.5"),
        ({"seed": None}, "seed", "None"),
        ({"chain": [{"type": "topp"}]}, "0", "Did you mean 'top_p'?"),
        ({"chain": ["top_p"]}, "0", '"type"'),
        ({"chain": [{"type": "top_p", "p": 1.5}]}, "0.p", "less than or equal to 1; got 1.5"),
        ({"chain": [{"type": "top_p", "p": math.nan}]}, "0.p", "nan"),
        ({"chain": [{"type": "top_p", "k": 1}]}, "0.k", "no such field"),
        ({"chain": [{"type": "top_p"}] * 33}, "", "33 stages is over the limit of 32"),
        ({"chain": [{"type": "dry"}]}, "chain.0.breakers", "needs a tokenizer"),
        (bias(text="a", shift=1), "chain.0.bias", "needs a tokenizer"),
        (bias(id=3, shift=1), "chain.0.bias", "0 to 2"),
        (bias(shift=1), "0.bias.0", "either"),
        (bias(id=0, shift=math.nan), "0.bias.0.shift", "nan"),
        (bias(id=0, shift=math.inf), "0.bias.0.shift", "inf"),
    ],
)
def test_bad_input_is_named(given, field, words):
    with pytest.raises((DecodingError, ValidationError)) as caught:
        apply_chain(**{"chain": [], "logits": [0, 1, 2]} | given)
    [problem] = problems(caught.value)
    assert problem.field == field
    assert words in problem.message


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_straight_from_a_model_are_accepted(dtype):
    logits = torch.tensor([0, 1, 2], dtype=dtype, requires_grad=True)
    chain = [{"type": "no_repeat_ngram", "n": 1}]
    assert apply_chain(chain, logits, prompt=torch.tensor([2])).argmax == 1


def test_the_callers_logits_are_left_alone():
    logits = np.array([0.0, 1.0, 2.0])
    apply_chain([{"type": "penalties", "presence": 1}], logits, output=[1])
    assert logits.tolist() == [0, 1, 2]
    assert logits.flags.writeable


def test_a_transformers_tokenizer_is_accepted(vocabulary):
    given = bias(text=" sky", shift=9)
    outcome = apply_chain(**given, logits=np.zeros(tiny.WIDTH), tokenizer=tiny.tokenizer())
    assert outcome.argmax == vocabulary.find(" sky")


def test_a_users_stage_registers_itself(registry, engine, recipe):
    class EveryNth(Stage):
        """Keeps ids that divide by n."""

        type: str = "every_nth"
        n: int = parameter(2, "The divisor.", ge=1)

        def apply(self, logits, at):
            return np.where(np.arange(len(logits)) % self.n, -np.inf, logits)

    chain = [{"type": "every_nth", "n": 5}]
    trace = engine.run(recipe(chain=chain))
    assert {token % 5 for token in trace.tokens} == {0}
    assert Recipe.model_validate_json(trace.recipe.model_dump_json()).chain == (EveryNth(n=5),)
    said = why_not(apply_chain(chain, [0, 0]), 1, 0)
    assert said == "Every nth removed it: it had 50.0%, at rank 2."


def test_a_built_in_type_cannot_be_taken_over(registry):
    with pytest.raises(DecodingError, match="'top_p' already belongs to TopP"):

        class Mine(Stage):
            type: str = "top_p"


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (lambda logits: logits[:1], "Faulty must return 2 logits"),
        (lambda logits: None, "Faulty must return 2 logits"),
        (lambda logits: logits * np.nan, "after Faulty hold NaN"),
        (lambda logits: logits.fill(0), "read-only"),
    ],
)
def test_a_faulty_stage_is_caught(registry, faulty, words):
    class Faulty(Stage):
        type: str = "faulty"

        def apply(self, logits, at):
            return faulty(logits)

    with pytest.raises(ValueError, match=words):
        apply_chain([Faulty()], [0, 1])
