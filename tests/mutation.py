"""Seeded damage to JSON and to text."""

import copy
import random
import traceback

from pydantic import ValidationError

from engine import DecodingError, problems

JUNK = [
    *(None, True, -1, 0, 1, 2.5, 10**6, 10**30, 1e308, "", " ", "x", "\0", "²", "-inf", "\ud800"),
    *([], [[]], [None], [-1], ["x"], {}, {"": []}, {"type": []}, {"type": "x"}, [{}]),
]
_SCRAPS = [*"{}[]()\"',:=\\/-+*?|#^$ \n\t\0²é\ud800", "1e999", "9" * 30, "--", "null", '"""', "%"]


def _places(value, path=()):
    """The first few items of a list stand for the rest."""
    inner = list(enumerate(value))[:3] if isinstance(value, list) else []
    for key, each in value.items() if isinstance(value, dict) else inner:
        yield (*path, key)
        yield from _places(each, (*path, key))


def mutated_json(value, count, seed=0):
    """Copies of `value` with one item replaced, removed or repeated."""
    chance, by_shape = random.Random(seed), {}
    for path in _places(value):  # so that a long table weighs no more than a single field
        shape = tuple(key for key in path if not str(key).isdecimal()), type(path[-1])
        by_shape.setdefault(shape, []).append(path)
    for _ in range(count):
        *parents, key = chance.choice(chance.choice(list(by_shape.values())))
        holder = damaged = copy.copy(value)
        for step in parents:
            holder[step] = holder = copy.copy(holder[step])
        how = chance.random()
        if how < 0.25:
            del holder[key]
        elif how < 0.35 and isinstance(holder, list):
            holder.append(holder[key])
        else:
            holder[key] = chance.choice(JUNK)
        yield damaged


def mutated_text(text, count, seed=0):
    """Copies of `text` with up to three stretches cut out or replaced."""
    chance = random.Random(seed)
    for _ in range(count):
        damaged = text
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged) + 1)
            scrap = chance.choice(_SCRAPS) if chance.random() < 0.7 else ""
            damaged = damaged[:at] + scrap + damaged[at + chance.choice([0, 0, 1, 4, 30]) :]
        yield damaged


def crashes(read, inputs):
    """For each kind of exception that is no refusal, an input that raised it."""
    found = {}
    for given in inputs:
        try:
            read(given)
        except (DecodingError, ValidationError) as error:
            problems(error)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [
                f for f in frames if "site-packages" not in f.filename and "/lib/" not in f.filename
            ]
            place = f"{ours[-1].filename}:{ours[-1].lineno}: {type(error).__name__}"
            found.setdefault(place, f"{error}"[:100] + f" on {given!r:.150}")
    return [f"{place}: {example}" for place, example in found.items()]
