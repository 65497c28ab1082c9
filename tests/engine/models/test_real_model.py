import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from engine import DEFAULT_MODEL, Engine
from engine.models import hub


@pytest.mark.hub
def test_the_default_model_on_the_fast_path_agrees_with_transformers():
    prompt, rows = "Why is the sky blue?", {}
    recipe = {"prompt": prompt, "max_tokens": 16, "strategy": {"type": "greedy"}}
    trace = Engine("cpu").run(recipe, rows)
    assert trace.model.path == "fast"
    assert len(trace.model.revision) == 40

    tokenizer = hub.pretrained(AutoTokenizer, DEFAULT_MODEL, hub.TOKENIZER_FILES)
    source = hub.pretrained(AutoModelForCausalLM, DEFAULT_MODEL, dtype=torch.float32)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    theirs = source.generate(
        **inputs,
        max_new_tokens=16,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = theirs.sequences[0].tolist()
    assert trace.prompt_tokens + trace.tokens == ids
    assert trace.text == tokenizer.decode(ids[-16:], skip_special_tokens=True)
    np.testing.assert_allclose(list(rows.values()), torch.cat(theirs.logits), rtol=0, atol=1e-2)
