"""The `decoding-playground` command: it serves the page, or runs one of the other commands."""

import json
import os
from typing import Annotated, Any

import typer

from engine import DEFAULT_MODEL, DecodingError, Engine, Server, cli, load_plugin, on_ray
from engine.files import parse_json
from engine.memory import share_one_heap
from engine.terminal import Device, Dtype, Heads, Plugins, Version, plain_errors, write_utf8
from playground import lessons
from playground.deploy import deploy
from playground.ui.presets import TRANSLATOR

MODELS = (
    DEFAULT_MODEL,
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "openai-community/gpt2",
    TRANSLATOR,
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.add_typer(cli.app, callback=None)
app.command()(deploy)
app.add_typer(lessons.app, name="lessons")


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            envvar="PLAYGROUND_MODEL",
            help="Offer this hub name, folder or GGUF file too; the page opens on the first.",
        ),
    ] = None,
    device: Device = None,
    dtype: Dtype = None,
    draft: Annotated[
        str | None,
        typer.Option(envvar="PLAYGROUND_DRAFT", help="Offer this model too, and draft with it."),
    ] = None,
    heads: Heads = None,
    plugins: Plugins = None,
    servers: Annotated[
        list[str] | None,
        typer.Option(
            "--server",
            help="Offer a vLLM or llama.cpp server too, as MODEL=URL or as JSON. "
            "PLAYGROUND_SERVER holds one JSON object, or a JSON list of either kind.",
        ),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(
            envvar="PLAYGROUND_RAY", help="Run recipes on the Ray cluster at this address."
        ),
    ] = None,
    replicas: Annotated[
        int,
        typer.Option(envvar="PLAYGROUND_REPLICAS", min=1, help="Engines on the cluster of --ray."),
    ] = 2,
    version: Version = False,
    lesson_folders: lessons.LessonFolders = None,
) -> None:
    """With no command, serve the page, on the port in GRADIO_SERVER_PORT or else 7860."""
    if context.invoked_subcommand:
        _refuse_options_for_the_page(context)
        write_utf8()
        return
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    # A waiting OpenMP thread spins for milliseconds by default, on a core that the browser needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
    # Or Gradio would summarise its past events after every job, even with analytics off.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", "1000000")
    share_one_heap()
    from playground.server import app as gradio_app
    from playground.server import zerogpu
    from playground.server.page import Page

    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        lessons.offer_lessons(lesson_folders)
        offered = list(dict.fromkeys([*(models or []), *MODELS, *filter(None, [draft])]))
        listed = [Server.parse(each) for each in servers or _servers_in_the_environment()]
        names = [server.label for server in listed]
        if taken := {*names} & {*offered}:
            raise DecodingError(
                f"{min(taken)} is a model's name. Give the server another.", "server"
            )
        settings: dict[str, Any] = {
            "device": device,
            "dtype": dtype,
            "heads": heads or (),
            "servers": listed,
        }
        engine: Engine
        if ray:
            engine = on_ray(ray, offered, replicas, plugins=plugins or (), **settings)
        elif zerogpu.detected():
            engine = zerogpu.on_zerogpu(offered, **settings)
        else:
            engine = Engine(models=offered, **settings)
        for name in names:  # a missing tokenizer is for the operator to find, not a visitor
            engine.spec(name)
        page = Page(engine, [*offered, *names] if models else [*names, *offered], draft)
    gradio_app.serve(page)


def _refuse_options_for_the_page(context: typer.Context) -> None:
    """Before a command they would do nothing."""
    with plain_errors():
        for option in context.command.params:
            source = context.get_parameter_source(option.name or "")
            if source is not None and source.name == "COMMANDLINE":
                raise DecodingError(
                    f"Before a command, {option.opts[0]} is an option of the page. Put the "
                    f"options of {context.invoked_subcommand} after its name."
                )


def _servers_in_the_environment() -> list[str]:
    """Other variables are split at spaces, which JSON may hold."""
    given = os.environ.get("PLAYGROUND_SERVER", "").strip()
    if not given.startswith(("{", "[")):
        return given.split()
    found = parse_json(given, "PLAYGROUND_SERVER")
    listed = found if isinstance(found, list) else [found]
    return [each if isinstance(each, str) else json.dumps(each) for each in listed]


def main() -> None:
    app()
