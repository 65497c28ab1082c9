"""The `decoding-playground` command."""

import os
from typing import Annotated

import typer

from engine import DEFAULT_MODEL, Engine, load_plugin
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
) -> None:
    """Serve the page, on the port in GRADIO_SERVER_PORT or else 7860."""
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    # A waiting OpenMP thread spins for milliseconds by default, on a core that the browser needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    from playground.page import Page

    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        offered = list(dict.fromkeys([*(models or []), *MODELS, *filter(None, [draft])]))
        page = Page(Engine(device, dtype, models=offered, heads=heads or ()), offered, draft)
    page.launch()


def main() -> None:
    app()
