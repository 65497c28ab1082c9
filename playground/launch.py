"""The `decoding-playground` command."""

import os
from typing import Annotated, Any

import typer

from engine import DEFAULT_MODEL, Engine, load_plugin, on_ray
from engine.terminal import Device, Dtype, Heads, Plugins, plain_errors

MODELS = (
    DEFAULT_MODEL,
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "openai-community/gpt2",
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def serve(
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            envvar="PLAYGROUND_MODEL",
            help="Offer this hub name or folder too; the page opens on the first.",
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
            envvar="PLAYGROUND_SERVER",
            help="Offer a vLLM or llama.cpp server too, as MODEL=URL or as JSON.",
        ),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(
            envvar="PLAYGROUND_RAY", help="Run recipes on the Ray cluster at this address."
        ),
    ] = None,
    replicas: Annotated[
        int, typer.Option(envvar="PLAYGROUND_REPLICAS", min=1, help="Engines on that cluster.")
    ] = 2,
) -> None:
    """Serve the page, on the port in GRADIO_SERVER_PORT or else 7860."""
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    # A waiting OpenMP thread spins for milliseconds by default, on a core that the browser needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
    # Or Gradio would summarise its past events after every job, even with analytics off.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", "1000000")
    from playground import zerogpu
    from playground.page import Page

    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        offered = list(dict.fromkeys([*(models or []), *MODELS, *filter(None, [draft])]))
        settings: dict[str, Any] = {
            "device": device,
            "dtype": dtype,
            "heads": heads or (),
            "servers": servers or (),
        }
        engine: Engine
        if ray:
            engine = on_ray(ray, offered, replicas, plugins=plugins or (), **settings)
        elif zerogpu.detected():
            engine = zerogpu.on_zerogpu(offered, **settings)
        else:
            engine = Engine(models=offered, **settings)
        page = Page(engine, [*offered, *engine.shelf.servers], draft)
    page.launch()


def main() -> None:
    app()
