"""`python -m engine train`."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.assets import ASSETS
from engine.drafters import store
from engine.errors import DecodingError
from engine.models.spec import DEFAULT_MODEL
from engine.prompts import read_prompts
from engine.runtime.engine import Engine
from engine.terminal import Device, Dtype, plain_errors, progress_bar

train = typer.Typer(help="Train a drafter for a model.", no_args_is_help=True)

Prompts = Annotated[
    Path | None,
    typer.Option(help="Used once each; after them, or with none, the model writes its own."),
]
Out = Annotated[Path | None, typer.Option(help="By default, where the app looks.")]
Work = Annotated[Path | None, typer.Option(help="For the data and the checkpoint.")]
Tokens = Annotated[int, typer.Option(min=1, help="How much the model writes.")]
Length = Annotated[int, typer.Option(min=4, help="The longest answer.")]
Temperature = Annotated[float, typer.Option(min=0.01, max=5, help="Of the answers.")]
Rows = Annotated[int, typer.Option(min=1, help="Answers written in one pass.")]
Vocabulary = Annotated[int, typer.Option(min=2, help="Tokens that heads can guess.")]
Epochs = Annotated[float, typer.Option(min=0.01, max=1000)]
Seed = Annotated[int, typer.Option(min=0, max=2**32)]


@dataclass(frozen=True)
class _Data:
    """What the model writes, for either kind of heads."""

    model: str
    prompts: Path | None
    tokens: int
    length: int
    temperature: float
    rows: int
    device: str | None
    dtype: str | None


@train.command()
def medusa(
    model: str = DEFAULT_MODEL,
    prompts: Prompts = None,
    out: Out = None,
    work: Work = None,
    tokens: Tokens = 300_000,
    length: Length = 160,
    temperature: Temperature = 0.5,
    rows: Rows = 72,
    heads: Annotated[int, typer.Option(min=1, max=8)] = 4,
    vocabulary: Vocabulary = 8192,
    sees_token: Annotated[bool, typer.Option(help="Give the heads the token just chosen.")] = True,
    epochs: Epochs = 2.0,
    seed: Seed = 0,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Train Medusa heads on the model's own answers. Run it again to resume."""
    from engine.training.medusa import MedusaSettings

    data = _Data(model, prompts, tokens, length, temperature, rows, device, dtype)
    flags = f"--heads {heads}" + ("" if sees_token else " --no-sees-token")
    settings = MedusaSettings(heads, vocabulary, sees_token, epochs, seed=seed)
    _train("medusa", data, settings, flags, out, work)


@train.command()
def eagle(
    model: str = DEFAULT_MODEL,
    prompts: Prompts = None,
    out: Out = None,
    work: Work = None,
    tokens: Tokens = 300_000,
    length: Length = 160,
    temperature: Temperature = 0.5,
    rows: Rows = 72,
    unroll: Annotated[int, typer.Option(min=1, max=8, help="Steps on its own output.")] = 3,
    vocabulary: Vocabulary = 8192,
    epochs: Epochs = 3.0,
    seed: Seed = 0,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Train an EAGLE-3 layer on the model's own answers. Run it again to resume."""
    from engine.training.eagle import EagleSettings

    data = _Data(model, prompts, tokens, length, temperature, rows, device, dtype)
    settings = EagleSettings(unroll, vocabulary, epochs, seed=seed)
    _train("eagle", data, settings, f"--unroll {unroll}", out, work)


def _train(
    kind: store.Kind, data: _Data, settings: Any, flags: str, out: Path | None, work: Path | None
) -> None:
    import torch

    from engine.training import eagle, medusa
    from engine.training.corpus import gather, save_whole
    from engine.training.writer import Writer

    with plain_errors(), progress_bar() as progress:
        texts = [row["prompt"] for row in read_prompts(data.prompts)] if data.prompts else []
        usual = store.home() / store.folder_name(data.model, kind)
        out = out or usual
        work = work or out / "work"
        engine = Engine(data.device, data.dtype)
        spec = engine.spec(data.model)
        if spec.is_encoder_decoder:
            message = f"Heads need a causal model, and {spec.name} is an encoder-decoder model."
            raise DecodingError(message, "model")
        _prepare(kind, out, work)
        model = engine.registry.model(data.model, progress)
        layers = eagle.layers_of(spec) if kind == "eagle" else (-1,)
        identity = {
            "model": store.canonical(data.model),
            "revision": model.info.revision,
            "prompts": hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16],
            "length": data.length,
            "temperature": data.temperature,
            "seed": settings.seed,
            "layers": list(layers) if kind == "eagle" else None,
        }
        writer = Writer(
            model, texts, data.length, data.temperature, settings.seed, layers, kind == "eagle"
        )
        if writer.opening.shape[1] != len(layers) * model.embed(torch.tensor([0])).shape[1]:
            raise DecodingError(
                f"{spec.name} has states of several widths, which EAGLE cannot join."
            )
        corpus = gather(work, writer, identity, data.tokens, data.rows, progress)
        trainer = {"eagle": eagle.EagleTrainer, "medusa": medusa.MedusaTrainer}[kind](
            model, corpus, settings
        )
        trainer.fit(work / "checkpoint.safetensors", progress)
        for weight in trainer.weights.values():  # measure them as they will be stored
            weight.data.copy_(weight.data.bfloat16())
        accuracy = trainer.accuracy()

    tensors = trainer.tensors().items()
    stored = {n: t.to(torch.bfloat16 if t.is_floating_point() else torch.int32) for n, t in tensors}
    save_whole(stored, out / store.FILES[kind])
    answers = corpus.number.unique()
    config = {
        "version": 1,
        "base_model_name_or_path": identity["model"],
        "base_model_revision": identity["revision"],
        **trainer.layout(),
        "command": _command(kind, data, settings, flags),
        "data": {
            **{name: identity[name] for name in ("prompts", "length", "temperature", "seed")},
            "tokens": int(corpus.written.sum()),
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
        name = f"{'step' if kind == 'eagle' else 'head'} {number}"
        typer.echo(f"  {name}: top-1 {shares['top1']:.1%}, top-5 {shares['top5']:.1%}")
    if out == usual and (ASSETS / "heads" / out.name).exists():
        typer.echo("They take the place of the bundled heads. Delete their folder to go back.")
    use = "The app finds them there." if out == usual else f"Use them with --heads {out}."
    typer.echo(f"The heads are in {out}. {use} The data in {work} may be deleted.")


def _prepare(kind: store.Kind, out: Path, work: Path) -> None:
    if (out / "config.json").exists():
        there = store.StoredHeads.at(str(out))
        if there.record is None or there.kind != kind:
            raise DecodingError(f"{out} holds other weights. Name another --out folder.")
    try:
        for folder in (out, work):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DecodingError(f"{error.filename} cannot be made: {error.strerror}.") from None


def _command(kind: store.Kind, data: _Data, settings: Any, flags: str) -> str:
    given = {"prompts": shlex.quote(data.prompts.name)} if data.prompts else {}
    given |= {name: getattr(data, name) for name in ("tokens", "length", "temperature")}
    given |= {name: getattr(settings, name) for name in ("vocabulary", "epochs", "seed")}
    options = " ".join(f"--{name} {value}" for name, value in given.items())
    return f"{store.train_command(data.model, kind)} {options} {flags}"
