"""Bad input to a public function raises DecodingError or ValidationError, and nothing else."""

import inspect
from collections.abc import Generator
from pathlib import Path

import numpy as np
import pytest

import engine as package
from engine import (
    Blackboard,
    DecodingError,
    Engine,
    Recipe,
    Replay,
    Sweep,
    apply_chain,
    compat,
    export_settings,
    read_settings,
)
from tests import tiny
from tests.mutation import crashes

JUNK = [
    None,
    True,
    -1,
    0,
    2.5,
    float("nan"),
    "",
    "x",
    "\0",
    b"x",
    [],
    [None],
    [[1]],
    {},
    {"a": 1},
    object(),
    print,
    np.zeros((2, 2)),
    Path("/"),
]
FUNCTIONS = [
    name
    for name in (*package.__all__, *compat.EXPORTS)
    if inspect.isfunction(found := getattr(package, name)) and inspect.signature(found).parameters
]
METHODS = [
    *(f"Engine.{name}" for name in ("run", "stream", "compare", "plan", "check", "logits_after")),
    "Engine.score",
    *(f"Engine.{name}" for name in ("load", "reload", "loaded", "spec", "add_model")),
    *("Engine", "Replay", "Replay.at", "Sweep", "Sweep.run", "Blackboard.read", "Blackboard.run"),
]


@pytest.fixture(scope="module")
def calls(tiny_model, tmp_path_factory):
    """For each function, a call that works: the function and its arguments."""
    engine, rows = Engine("cpu", models=[tiny_model]), {}
    recipe = Recipe(model=tiny_model, prompt="a a a", max_tokens=3, seed=1)
    drafted = recipe.replace(strategy={"type": "speculative", "drafter": {"type": "lookup"}})
    ruled = recipe.replace(constraint={"type": "regex", "pattern": "a+"})
    trace, outcome = engine.run(drafted, rows), apply_chain([], [0.0, 1.0])
    (prompts := tmp_path_factory.mktemp("prompts") / "p.txt").write_text("Hi")
    sweep, replay = Sweep({"a": recipe}, ["a"], [1, 2]), Replay(trace, rows, recipe)
    functions = {
        "apply_chain": ([{"type": "top_k"}], [0.0, 1.0], [0], [1], 1, [0], tiny.tokenizer()),
        "as_text": ("=1",),
        "budget_curve": (engine, drafted, [1]),
        "common_length": ([1], [1]),
        "compare_backends": (engine, engine.run(ruled), {}, []),
        "complete": (package.samples(engine, recipe, 1),),
        "decoded": (b"a", "It"),
        "export_settings": (recipe, "vllm"),
        "from_processor": (print, "Mine"),
        "known_version": (1, "trace"),
        "load_plugin": ("json",),
        "masking_bias": (
            engine,
            recipe.replace(constraint={"type": "regex", "pattern": "a"}),
            2,
            2,
        ),
        "metrics": (trace,),
        "parameter": (1, "Help.", (0, 1, 0.1)),
        "parse_json": ("{}", "It", 1),
        "percent": (0.5,),
        "problems": (DecodingError("No."),),
        "race": (engine, drafted),
        "read_prompts": (prompts,),
        "read_settings": ('{"top_k": 1}', "vllm"),
        "reliability": (engine, ruled, 1),
        "samples": (engine, recipe, 2),
        "scoring": ("a", recipe),
        "serve": (engine, {"load": tiny_model}),
        "softmax": (np.zeros(2),),
        "tabulate": (outcome, [1], 1, "Model"),
        "tally": (engine, trace, trace.steps[1], 2),
        "train_command": ("a", "eagle"),
        "unconstrained": (engine, ruled),
        "under": ("vllm", {"top_k": 1}),
        "varied": (recipe, "top_k.k", [1]),
        "visible": (b" ",),
        "vote": (["1"], "last number"),
        "why_not": (outcome, 0, 1),
    }
    return {name: (getattr(package, name), given) for name, given in functions.items()} | {
        "Engine": (
            lambda device, dtype, models, servers: Engine(
                device, dtype, models=models, servers=servers
            ),
            ("cpu", "float32", ["a"], []),
        ),
        "Engine.run": (engine.run, (recipe, {})),
        "Engine.stream": (engine.stream, (recipe, {})),
        "Engine.compare": (engine.compare, ([recipe],)),
        "Engine.plan": (engine.plan, (recipe, [1])),
        "Engine.score": (engine.score, ("a", recipe, {})),
        "Engine.check": (engine.check, (ruled.constraint, "a")),
        "Engine.logits_after": (engine.logits_after, (tiny_model, [1])),
        "Engine.load": (engine.load, (tiny_model, print)),
        "Engine.reload": (engine.reload, (tiny_model, print)),
        "Engine.loaded": (engine.loaded, (tiny_model,)),
        "Engine.spec": (engine.spec, (tiny_model,)),
        "Engine.add_model": (Engine("cpu").add_model, ("a", tiny.build("gpt2"), tiny.tokenizer())),
        "Replay": (lambda *given: Replay(*given).first_change(), (trace, rows, recipe, None)),
        "Replay.at": (replay.at, (0,)),
        "Sweep": (lambda *given: Sweep(*given).run(engine), ({"a": recipe}, ["a"], [1, 2])),
        "Sweep.run": (sweep.run, (engine,)),
        "Blackboard.read": (Blackboard.read, ("a 1",)),
        "Blackboard.run": (Blackboard.read("a 1").run, ([], "a", 1)),
    }


@pytest.mark.parametrize("name", [name for name in FUNCTIONS + METHODS if name != "on_ray"])
def test_junk_in_any_argument_is_taken_or_refused(calls, name):
    function, good = calls[name]

    def call(arguments):
        if isinstance(result := function(*arguments), Generator):
            list(result)

    call(good)
    damaged = [(*good[:at], junk, *good[at + 1 :]) for at in range(len(good)) for junk in JUNK]
    assert crashes(call, damaged) == []


def test_on_ray_checks_its_arguments_before_it_connects():
    assert crashes(lambda models: package.on_ray("local", models, 0), JUNK) == []


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: export_settings(Recipe(prompt="a"), "openai"), 'Use "vllm"'),
        (lambda: export_settings(Recipe(prompt="a"), "tgi"), "Choose from: transformers"),
        (lambda: read_settings({"top_k": 1}), "json.dumps"),
        (lambda: read_settings('{"messages":[{"role":[]}]}'), 'needs a "role"'),
        (lambda: Engine(models="gpt2"), "Expected a list"),
        (lambda: Engine(heads=[None]), "Expected names or paths"),
        (lambda: Engine("cpu").load("x" * 5000), "too long"),
    ],
)
def test_the_message_says_what_to_do(call, said):
    with pytest.raises(DecodingError, match=said):
        call()
