"""What was released at c07c793 is still there: names, parameters, members and command flags."""

import inspect
import json
from pathlib import Path

import pytest

import engine
from engine import cli
from playground import deploy, launch
from tests.released import surface

DATA = Path(__file__).parents[1] / "data" / "released"
NAMES, TYPES, HOOKS, COMMANDS = (
    json.loads((DATA / f"{name}.json").read_text("utf-8"))
    for name in ("names", "types", "hooks", "commands")
)


def assert_takes(function, released):
    """Every call that the `released` parameters allowed is still allowed, with its defaults."""
    renamed = getattr(function, "renamed_keywords", {})
    if inspect.isclass(function):
        renamed = getattr(function.__init__, "renamed_keywords", {})
    then = [[renamed.get(name, name), kind, default] for name, kind, default in released]
    now = surface.parameters(function)
    # A parameter that was required may gain a default, since every released call still gives it.
    required = {name for name, _, default in then if default == "required"}
    now = [[name, kind, "required" if name in required else default] for name, kind, default in now]
    positional = [each for each in then if each[1] != "KEYWORD_ONLY" and "VAR" not in each[1]]
    assert now[: len(positional)] == positional
    assert [each for each in then if each not in now] == []
    assert [each for each in now if each not in then and each[2] == "required"] == []


def assert_has(thing, released):
    present = surface.members(thing)
    assert released.keys() - present.keys() == set()
    for name, parameters in released.items():
        if parameters is not None:
            assert_takes(getattr(thing, name), parameters)


@pytest.mark.parametrize("name", NAMES)
def test_an_exported_name_imports_and_takes_its_parameters(name):
    imported = {}
    exec(f"from engine import {name}", imported)
    if NAMES[name]["parameters"] is not None:
        assert_takes(imported[name], NAMES[name]["parameters"])
    assert_has(imported[name], NAMES[name]["members"])


@pytest.mark.parametrize("family", TYPES)
def test_every_type_that_a_recipe_could_name_has_its_fields(family):
    for name, parameters in TYPES[family].items():
        assert_takes(getattr(engine, family).registry[name], parameters)


def test_the_objects_that_hooks_are_given_have_their_members(tiny_model, own_registries):
    given = surface.given_to_hooks(engine.Engine("cpu"), tiny_model)
    given["run.model"] = given["run"].model
    for route, released in HOOKS.items():
        assert_has(given[route], released)


@pytest.mark.parametrize(
    ("program", "app"),
    [
        ("python -m engine", cli.app),
        ("decoding-playground", launch.app),
        ("python -m playground.deploy", deploy.app),
    ],
)
def test_every_command_has_its_flags(program, app):
    present = surface.flags(app)
    for command, flags in COMMANDS[program].items():
        assert {flag: present[command].get(flag) for flag in flags} == flags


def test_a_former_keyword_reaches_the_renamed_parameter(tiny_model):
    runner, nodes = engine.Engine("cpu"), 3
    target = runner.shelf.model(tiny_model)
    drafting = engine.Drafter.parse({"type": "auto"}).start(target=target, supplies=runner.supplies)
    drafting.prepare(nodes=nodes, timeless=False)
    assert len(drafting.costs.verify) == nodes + 1
    assert runner.card(model=tiny_model) is target.card
