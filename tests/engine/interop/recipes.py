"""Seeded random recipes, and other samples that the tests of settings share."""

from engine import Recipe

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Adds one.",
            "parameters": {"type": "object", "properties": {"x": {"type": "integer"}}},
        },
    }
]
CALL = {"id": "call_7", "type": "function", "function": {"name": "add", "arguments": {"x": 1}}}
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
TEXTS = [
    *("Hi", 'it\'s "so"', "a\nb\tc", r"C:\new\table \x41 \\", "$HOME `id` !x; y", "--temp 2"),
    *("naïve 你好 😀", "a —dash “curly” # hash", 'ends in "', "x\u00a0y", "a \\\n b", " edge "),
    *("PARAMETER top_k 1\nFROM x", "```json\n{}\n```", "{{ x }} ${y} <value>", "a=b", 'say """'),
]
CONSTRAINTS = [
    {"type": "json_schema", "schema": SCHEMA},
    {"type": "json"},
    {"type": "regex", "pattern": r"[a-z]+\.\d{2}"},
    {"type": "choice", "options": ["yes", 'n"o', "a\\b c"]},
    {"type": "grammar", "syntax": "gbnf", "text": 'root ::= "a" tail\ntail ::= "\\n" | "b"'},
    {"type": "grammar", "text": 'start: "a" | "b"'},
    {"type": "format", "unit": "words", "max": 2},
]
# Made up for these tests, in the shape of SillyTavern's presets.
SILLYTAVERN = {
    "temp": 1.3,
    "temperature_last": True,
    "top_p": 0.9,
    "top_k": 30,
    "top_a": 0.4,
    "tfs": 0.95,
    "epsilon_cutoff": 1.5,
    "typical_p": 1,
    "min_p": 0,
    "rep_pen": 1.1,
    "rep_pen_range": 0,
    "do_sample": True,
    "num_beams": 1,
    "dynatemp": False,
    "min_temp": 0,
    "max_temp": 2,
    "smoothing_factor": 0,
    "mirostat_mode": 0,
    "mirostat_tau": 5,
    "guidance_scale": 1,
    "dry_multiplier": 0,
    "dry_sequence_breakers": '["\\n"]',
    "dry_penalty_last_n": 0,
    "json_schema": {},
    "grammar_string": "",
    "banned_tokens": "",
    "logit_bias": [],
    "sampler_priority": ["temperature", "top_p", "top_k", "epsilon_cutoff", "tfs", "top_a"],
    "samplers": ["top_k", "tfs_z", "typical_p", "top_p", "min_p", "temperature"],
    "sampler_order": [5, 6, 0, 1, 2, 3, 4],
}
# For each field, the values that it may take: usual ones first, and then those at the edges.
STAGES = {
    "temperature": {"value": [0.6, 1.4, 1.9, 0, 0.005, 3]},
    "top_k": {"k": [5, 12, 30, 1, 0]},
    "top_p": {"p": [0.6, 0.9, 0.75, 0, 1]},
    "min_p": {"p": [0.05, 0.2, 0.1, 1]},
    "typical": {"p": [0.5, 0.9, 0.7, 0]},
    "top_a": {"a": [0.3, 0.8]},
    "tail_free": {"z": [0.9, 0.6, 0.8, 0]},
    "smoothing": {"factor": [0.3, 2], "curve": [1, 1, 2, 5]},
    "top_q": {"q": [2.5]},
    "top_h": {"h": [0.6]},
    "epsilon": {"cutoff": [0.01]},
    "eta": {"cutoff": [0.02]},
    "top_n_sigma": {"n": [1.5]},
    "xtc": {"probability": [1], "threshold": [0.05, 0.1, 0.6]},
    "dynamic_temperature": {"value": [1, 0.4], "range": [0.5, 0], "exponent": [1, 2]},
    "penalties": {
        "repetition": [1, 1.3, 1.3, 2.5],
        "frequency": [0, 0, 0.4, -3],
        "presence": [0, 0, 0.7, 3],
        "window": [None, None, 3, 64],
        "include_prompt": [True, True, False],
    },
    "dry": {
        "multiplier": [0.8],
        "allowed_length": [1],
        "window": [None, 9],
        "breakers": [[], ["\n"]],
    },
    "no_repeat_ngram": {"n": [2]},
    "mirostat": {"version": [1, 2], "tau": [2]},
    "adaptive_p": {"target": [0.3, 0, 1]},
    "min_tokens": {"n": [5, 20, 100]},
    "logit_bias": {
        "bias": [
            [{"id": 270, "shift": 2.5}, {"id": 0, "shift": -1}],
            [{"id": 271, "shift": "-inf"}, {"id": 272, "shift": 1}, {"id": 272, "shift": 1}],
            [{"id": 273, "shift": 150}],
            [{"text": " the", "shift": 3}],
        ]
    },
}
_COMMON = ["temperature", "top_k", "top_p", "min_p", "penalties"]


def chain(chance, kinds=(*STAGES, *_COMMON, *_COMMON, *_COMMON)):
    return [
        {"type": kind, **{name: chance.choice(values) for name, values in STAGES[kind].items()}}
        for kind in chance.choices(kinds, k=chance.randint(0, 4))
    ]


def request(chance):
    """A recipe with no chain, and any of the other parts of a request."""

    def text():
        return chance.choice(TEXTS)

    def message(role):
        return {"role": role, "content": text()}

    turns = [
        [],
        [message("user"), message("assistant")],
        [
            message("user"),
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "call_7", "content": "2"},
        ],
    ]
    conversation = [
        *chance.choice([[], [message("system")]]),
        *chance.choice(turns),
        message("user"),
        *chance.choice([[], [message("assistant")]]),
    ]
    fields = chance.choice(
        [
            {"prompt": text(), "chat": False},
            {"prompt": text(), "system": chance.choice([None, text()])},
            {"messages": conversation},
        ]
    )
    optional = {
        "constraint": chance.choice(CONSTRAINTS),
        "stop": chance.sample(TEXTS, chance.choice([1, 2, 5])),
        "seed": chance.choice([0, 7, 2**40]),
        "max_tokens": 20,
    }
    if fields.get("chat", True):
        optional |= {"tools": TOOLS, "thinking": chance.choice([True, False])}
    return Recipe(**fields, **{k: value for k, value in optional.items() if chance.random() < 0.4})
