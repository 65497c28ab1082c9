"""`decoding-playground deploy USER/SPACE`: put this checkout on a Hugging Face Space."""

from pathlib import Path
from typing import Annotated

import typer

from engine import DecodingError
from engine.terminal import plain_errors

ROOT = Path(__file__).resolve().parents[1]
# A list of what goes, so that nothing else in a working folder can leak.
_FILES = ("app.py", "README.md", "LICENSE", "requirements.txt", "pyproject.toml")
_KINDS = {
    "engine": (".py", ".c"),
    "playground": (".py", ".css"),
    "assets": (".css", ".js", ".ts", ".json", ".jsonl", ".gz", ".npy", ".safetensors", ".toml"),
    "docs": (".md", ".png", ".svg"),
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
    private: Annotated[bool, typer.Option(help="For a new Space.")] = False,
    dry_run: Annotated[bool, typer.Option(help="List the files, and send nothing.")] = False,
) -> None:
    """Upload the app, with the heads in assets/, in one commit. It uses your `hf auth login`."""
    from huggingface_hub import HfApi

    with plain_errors():
        if space.count("/") != 1 or not all(space.split("/")):
            raise DecodingError(f"Name the Space as USER/NAME; got {space!r}.")
        names = files()
        if dry_run:
            size = sum((ROOT / name).stat().st_size for name in names)
            typer.echo(
                "\n".join(
                    [*names, f"{len(names)} files, {size / 1e6:.1f} MB, would go to {space}."]
                )
            )
            return
        hub = HfApi()
        try:
            address = hub.create_repo(
                space, repo_type="space", space_sdk="gradio", private=private, exist_ok=True
            )
            stale = [f"{folder}/*" for folder in _KINDS]
            hub.upload_folder(
                repo_id=space,
                repo_type="space",
                folder_path=ROOT,
                allow_patterns=names,
                delete_patterns=stale,
            )
        except Exception as error:  # the hub's errors and its HTTP library's share no base class
            raise DecodingError(f"The upload to {space} failed: {error}") from None
    typer.echo(f"Deployed to {address}")


if __name__ == "__main__":
    app()
