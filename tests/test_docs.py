"""The manual's examples run, its commands parse, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path

import pytest
import typer

import engine
import playground.extend
from engine import cli, compat, extend
from engine.extend import Stage
from engine.samplers import reference
from playground import launch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {
    "python -m engine": cli.app,
    "python app.py": launch.app,
    "`decoding-playground": launch.app,
    "\ndecoding-playground": launch.app,
}


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.hub
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.stem != "hosting"], ids=lambda p: p.stem
)
def test_a_pages_examples_run(page, own_registries):
    names = {"__name__": "example"}
    for code in examples(page):
        exec(code, names)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.stem)
def test_every_example_asserts_its_result(page):
    assert [code for code in examples(page) if not re.search("^ *assert ", code, re.M)] == []


@pytest.mark.parametrize(
    ("module", "page"),
    [
        (engine, "python.md"),
        (playground, "python.md"),
        (extend, "extending.md"),
        (playground.extend, "extending.md"),
    ],
)
def test_every_exported_name_is_documented(module, page):
    spans = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text("utf-8")))
    assert [name for name in module.__all__ if not re.search(rf"\b{name}\b", spans)] == []


def test_the_project_itself_uses_no_former_export():
    for file in [*(ROOT / "engine").rglob("*.py"), *(ROOT / "playground").rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module == "engine":
                assert not {each.name for each in node.names} & compat.EXPORTS.keys(), file


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_use_options_that_exist(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for program, app in PROGRAMS.items():
        for line in re.findall(rf"{program}( [^`#\n]*)", text):
            command, words = (
                typer.main.get_command(app),
                shlex.split(line.replace("[", "").replace("]", "")),
            )
            while words and hasattr(command, "commands") and not words[0].startswith("--"):
                command = command.commands[words.pop(0)]
            known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


def test_the_samplers_page_is_what_their_classes_say(monkeypatch):
    own = {name: s for name, s in Stage.registry.items() if s.__module__.startswith("engine.")}
    monkeypatch.setattr(Stage, "registry", own)
    assert (ROOT / "docs" / "samplers.md").read_text("utf-8").endswith(reference.markdown())
