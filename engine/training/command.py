"""`python -m engine train`."""

import hashlib
import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from engine.api import Engine
from engine.assets import ASSETS
from engine.drafters import store
from engine.errors import DecodingError
from engine.files import read_prompts
from engine.models.card import DEFAULT_MODEL
from engine.terminal import Device, Dtype, plain_errors, progress_bar

train = typer.Typer(help="Train a drafter for a model.", no_args_is_help=True)


@train.command()
def medusa(
    model: str = DEFAULT_MODEL,
    prompts: Annotated[
        Path | None,
        typer.Option(help="Used once each; after them, or with none, the model writes its own."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="By default, where the app looks.")] = None,
    work: Annotated[Path | None, typer.Option(help="For the data and the checkpoint.")] = None,
    tokens: Annotated[int, typer.Option(min=1, help="How much the model writes.")] = 300_000,
    length: Annotated[int, typer.Option(min=4, help="The longest answer.")] = 160,
    temperature: Annotated[float, typer.Option(min=0.01, max=5, help="Of the answers.")] = 0.5,
    rows: Annotated[int, typer.Option(min=1, help="Answers written in one pass.")] = 72,
    heads: Annotated[int, typer.Option(min=1, max=8)] = 4,
    vocabulary: Annotated[int, typer.Option(min=1, help="Tokens that heads can guess.")] = 8192,
    sees_token: Annotated[bool, typer.Option(help="Give the heads the token just chosen.")] = True,
    epochs: Annotated[float, typer.Option(min=0.01, max=1000)] = 2.0,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Train Medusa heads on the model's own answers. Run it again to resume."""
    import torch

    from engine.training.corpus import gather, save_whole
    from engine.training.medusa import Settings, Trainer
    from engine.training.writer import Writer

    with plain_errors(), progress_bar() as progress:
        texts = [row["prompt"] for row in read_prompts(prompts)] if prompts else []
        usual = store.home() / store.folder_name(model)
        out = out or usual
        work = work or out / "work"
        engine = Engine(device, dtype)
        engine.card(model)
        try:
            for folder in (out, work):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DecodingError(f"{error.filename} cannot be made: {error.strerror}.") from None
        loaded = engine.shelf.model(model, progress)
        data = {
            "model": store.canonical(model),
            "revision": loaded.info.revision,
            "prompts": hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16],
            "length": length,
            "temperature": temperature,
            "seed": seed,
        }
        writer = Writer(loaded, texts, length, temperature, seed)
        corpus = gather(work, writer, data, tokens, rows, progress)
        settings = Settings(heads, vocabulary, sees_token, epochs, seed=seed)
        trainer = Trainer(loaded, corpus, settings)
        trainer.fit(work / "checkpoint.safetensors", progress)
        for weight in trainer.weights.values():  # measure them as they will be stored
            weight.data.copy_(weight.data.bfloat16())
        accuracy = trainer.accuracy()

    tensors = trainer.tensors().items()
    stored = {n: t.to(torch.bfloat16 if t.is_floating_point() else torch.int32) for n, t in tensors}
    save_whole(stored, out / store.WEIGHTS)
    answers = corpus.number.unique()
    config = {
        "version": 1,
        "base_model_name_or_path": data.pop("model"),
        "base_model_revision": data.pop("revision"),
        "medusa_num_heads": heads,
        "medusa_num_layers": 1,
        "command": _command(
            model,
            prompts,
            tokens=tokens,
            length=length,
            temperature=temperature,
            heads=heads,
            vocabulary=vocabulary,
            epochs=epochs,
            seed=seed,
        )
        + " --no-sees-token" * (not sees_token),
        "data": {
            **data,
            "tokens": len(corpus.tokens),
            "given_prompts": int((answers < len(texts)).sum()),
            "own_prompts": int((answers >= len(texts)).sum()),
        },
        "training": asdict(settings),
        "held_out_tokens": len(trainer.held_out),
        "held_out_accuracy": accuracy,
    }
    (out / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    typer.echo(f"Held-out accuracy, on {len(trainer.held_out):,} tokens:")
    for number, shares in enumerate(accuracy, 1):
        typer.echo(f"  head {number}: top-1 {shares['top1']:.1%}, top-5 {shares['top5']:.1%}")
    if out == usual and (ASSETS / "heads" / out.name).exists():
        typer.echo("They take the place of the bundled heads. Delete their folder to go back.")
    use = "The app finds them there." if out == usual else f"Use them with --heads {out}."
    typer.echo(f"The heads are in {out}. {use} The data in {work} may be deleted.")


def _command(model: str, prompts: Path | None, **options: float) -> str:
    given = {**({"prompts": shlex.quote(prompts.name)} if prompts else {}), **options}
    return " ".join(
        [store.train_command(model), *(f"--{name} {value}" for name, value in given.items())]
    )
