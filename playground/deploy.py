"""`decoding-playground deploy USER/SPACE`: put this checkout on a Hugging Face Space."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine import DecodingError
from engine.terminal import plain_errors
from engine.version import __version__

if TYPE_CHECKING:
    from huggingface_hub import HfApi, SpaceHardware

ROOT = Path(__file__).resolve().parents[1]
# A list of what goes, so that nothing else in a working folder can leak.
_FILES = ("app.py", "README.md", "LICENSE", "requirements.txt", "pyproject.toml")
_KINDS = {
    "engine": (".py", ".c", ".h"),
    "playground": (".py", ".css"),
    "assets": (".css", ".js", ".ts", ".json", ".jsonl", ".gz", ".npy", ".safetensors", ".toml"),
    "docs": (".md", ".png", ".svg", ".json"),
}
_ZERO_GPU = "zero-a10g"  # the hub's name for it, whichever card it runs on
_ADVICE = {
    401: "\nRun `hf auth login`, with a token that may write.",
    402: f"\nA free account can host this app only on ZeroGPU, with --hardware {_ZERO_GPU}.",
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def files() -> list[str]:
    if not (ROOT / "app.py").exists():
        raise DecodingError(
            "Deploying needs a checkout of the repository, not an installed package."
        )
    found = (
        path
        for folder, kinds in _KINDS.items()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in kinds
    )
    return sorted([*_FILES, *(path.relative_to(ROOT).as_posix() for path in found)])


@app.command()
def deploy(
    space: Annotated[str, typer.Argument(help="As USER/NAME. It is made if it does not exist.")],
    hardware: Annotated[
        str | None,
        typer.Option(
            help=f"Such as {_ZERO_GPU} (ZeroGPU, the only one on a free account), cpu-basic or "
            "l4x1. By default a Space keeps what it has, and a new one gets cpu-basic."
        ),
    ] = None,
    private: Annotated[bool, typer.Option(help="For a new Space.")] = False,
    dry_run: Annotated[bool, typer.Option(help="List the files, and send nothing.")] = False,
) -> None:
    """Upload the app, with the heads in assets/, in one commit. It uses your `hf auth login`."""
    from huggingface_hub import HfApi

    with plain_errors():
        if space.count("/") != 1 or not all(space.split("/")):
            raise DecodingError(f"Name the Space as USER/NAME; got {space!r}.")
        flavor, names = None if hardware is None else _flavor(hardware), files()
        if dry_run:
            size = sum((ROOT / name).stat().st_size for name in names)
            summary = f"{len(names)} files, {size / 1e6:.1f} MB, would go to {space}."
            typer.echo("\n".join([*names, summary]))
            return
        hub = HfApi()
        with _explaining(f"{space} could not be created"):
            address = hub.create_repo(
                space,
                repo_type="space",
                space_sdk="gradio",
                space_hardware=flavor,
                private=private,
                exist_ok=True,
            )
        with _explaining(f"The upload to {space} failed"):
            _commit(hub, space, names)
        with _explaining(f"The files are on {space}, but its hardware could not be changed"):
            # `create_repo` leaves a Space that exists as it is.
            if flavor and hub.get_space_runtime(space).requested_hardware != flavor:
                hub.request_space_hardware(space, flavor)
    typer.echo(f"Deployed to {address}")


def _flavor(name: str) -> "SpaceHardware":
    from huggingface_hub import SpaceHardware

    if name not in (known := [each.value for each in SpaceHardware]):
        raise DecodingError(
            f"Unknown hardware {name!r}. Choose from: {', '.join(known)}. ZeroGPU is {_ZERO_GPU}."
        )
    return SpaceHardware(name)


def _commit(hub: "HfApi", space: str, names: list[str]) -> None:
    """Each commit starts a build, and `upload_folder` would split this many files among several."""
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    folders = tuple(f"{folder}/" for folder in _KINDS)
    present = hub.list_repo_files(space, repo_type="space")
    stale = [name for name in present if name.startswith(folders) and name not in names]
    hub.create_commit(
        space,
        [
            *(CommitOperationDelete(name) for name in stale),
            *(CommitOperationAdd(name, ROOT / name) for name in names),
        ],
        commit_message=f"Deploy Decoding Playground {__version__}",
        repo_type="space",
    )


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors and its HTTP library's share no base class
        status = getattr(getattr(error, "response", None), "status_code", 0)
        said = getattr(error, "server_message", None) or error
        raise DecodingError(f"{failure}: {said}{_ADVICE.get(status, '')}") from None


if __name__ == "__main__":
    app()
