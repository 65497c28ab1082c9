"""Other engines, as methods to measure against."""

from pathlib import Path
from typing import Any

import torch

from engine.bench import llama_cpp, openvino
from engine.bench.report import ASSISTED, LLAMA_CPP, LOOKUP, OPENVINO, PEER
from engine.bench.speed import Method, Output
from engine.models import hub
from engine.models.spec import auto_class
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine


def load(engine: Engine, name: str) -> Any:
    """transformers' model, on the engine's device and in its dtype."""
    spec = engine.spec(name)
    loader = engine.registry.loader.for_model(spec)
    model = hub.pretrained(auto_class(spec.config), name, hub.WEIGHT_FILES, dtype=loader.dtype)
    return model.to(loader.device).eval()


def generate(engine: Engine, model: Any, **options: Any) -> Method:
    def method(recipe: Recipe) -> Output:
        plan = engine.plan(recipe)
        start, given = plan.start, len(plan.start.chain.context.prompt)
        forced = len(plan.opening.decoder_start[1:])
        prompt = torch.tensor([plan.prompt], device=model.device)
        passes: list[None] = []
        with model.register_forward_hook(lambda *_: passes.append(None)):
            torch.manual_seed(recipe.seed or 0)
            ids = model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=forced + start.room,
                eos_token_id=list(start.rules.end_tokens) or None,
                pad_token_id=0,
                **options,
            )
        return Output(ids[0, given:].tolist(), len(passes))

    return method


def methods(
    engine: Engine,
    name: str,
    assistant: str | None,
    temperature: float,
    top_p: float,
    lookup: bool = False,
    openvino_folder: Path | None = None,
) -> dict[str, Method]:
    # top_k=0, or generate would add a top-k of 50.
    sampling = {"temperature": temperature, "top_p": top_p, "top_k": 0} if temperature else {}
    options = {"do_sample": bool(temperature), "repetition_penalty": 1.0, **sampling}
    model = load(engine, name)
    found = {PEER: generate(engine, model, **options)}
    if openvino_folder:
        pipeline = openvino.load(openvino_folder, model)
        found[OPENVINO] = openvino.method(engine, pipeline, temperature, top_p)
    if assistant:
        found[ASSISTED] = generate(
            engine, model, assistant_model=load(engine, assistant), **options
        )
    if lookup:
        found[LOOKUP] = generate(engine, model, prompt_lookup_num_tokens=7, **options)
    if llama_cpp.usable(spec := engine.spec(name)):
        found[LLAMA_CPP] = llama_cpp.method(engine, spec, model, temperature, top_p)
    return found
