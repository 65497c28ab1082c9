"""Fetching a model's files, with progress, and a plain sentence for each way that it fails."""

import errno
import importlib.util
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from engine.errors import DecodingError, quoted

Progress = Callable[[str, float | None], None]  # what is happening, and the share done if known

TOKENIZER_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.spm")
WEIGHT_FILES = ("model*.safetensors", "model.safetensors.index.json")
Stamp = frozenset[tuple[str, int, int]]  # each file's name, size and time

_MODEL_FILE = re.compile(
    r".*\.(safetensors|model|spm|jinja)|pytorch_model.*\.bin|merges\.txt|vocab\.txt"
    r"|.*(config|index|token|vocab).*\.json"
)
_HUB_FILE = re.compile(r"(\w[\w.-]*/[\w.-]+)/(.+)")
_PIP_INSTALL = re.compile(r"pip install (?:-\S+ )*(\w+(?:[.-]\w+)*)")
_OLLAMA_NAME = re.compile(r"(?:[\w.-]+/)*[\w.-]{2,}:\w[\w.-]*")


def silent(message: str, share: float | None) -> None:
    """The progress callback that shows nothing."""


def pretrained(
    loader: Any, name: str, files: Sequence[str] = (), progress: Progress = silent, **options: Any
) -> Any:
    """`loader.from_pretrained`, after fetching `files`. What is cached is used with no request."""
    options["trust_remote_code"] = False
    with explaining(name):
        if file := gguf_file(name, progress):
            with _with_gguf_suffix(file) as named:
                return loader.from_pretrained(named.parent, gguf_file=str(named), **options)
        if not Path(name).is_dir():
            if _cached(name, files):
                try:
                    return loader.from_pretrained(name, local_files_only=True, **options)
                except OSError:
                    pass  # an interrupted download: fetch the rest
            options["revision"] = _download(name, files or ("config.json",), progress).name
        return loader.from_pretrained(name, **options)


def config_fields(name: str) -> dict[str, Any]:
    """The model's config.json, as it is written."""
    from huggingface_hub import try_to_load_from_cache

    with explaining(name):
        if Path(name).is_dir():
            file = Path(name, "config.json")
        elif isinstance(cached := try_to_load_from_cache(name, "config.json"), str):
            file = Path(cached)
        else:
            file = _snapshot(name, ["config.json"]) / "config.json"
        return dict(json.loads(file.read_bytes()))


def gguf_file(name: str, progress: Progress = silent) -> Path | None:
    """The GGUF file that `name` stands for: one on this machine, or OWNER/REPOSITORY/FILE.gguf."""
    path = Path(name).expanduser()
    if path.is_file():  # Ollama's files have no suffix
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise DecodingError(
                    f"{name} is not a GGUF file. For other weights, give their folder.",
                    "model",
                )
        return path.absolute()
    if path.is_dir() or not name.lower().endswith(".gguf"):
        return None
    if path.parent.is_dir() or not (found := _HUB_FILE.fullmatch(name)):
        raise DecodingError(f"There is no file {name}.", "model")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(*found.groups()), str):
        return Path(cached)
    progress("Downloading the GGUF file", None)
    return Path(hf_hub_download(found[1], found[2]))


@contextmanager
def _with_gguf_suffix(file: Path) -> Iterator[Path]:
    """transformers tells a GGUF file by its name."""
    if file.suffix == ".gguf":
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "model.gguf")
        try:
            link.symlink_to(file)
        except OSError:  # Windows keeps symbolic links for administrators
            link.hardlink_to(file)
        yield link


def stamp(name: str) -> Stamp:
    """What changes when a local model is saved again. It is empty for any other."""
    try:
        path = Path(name).expanduser()
        inside = (file for file in path.iterdir() if _MODEL_FILE.fullmatch(file.name))
        stats = ((file.name, file.stat()) for file in ([path] if path.is_file() else inside))
        return frozenset((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats)
    except (OSError, ValueError, RuntimeError):
        return frozenset()


def fetch(name: str, files: Sequence[str], field: str) -> Path:
    """The folder that holds these files of a hub repository."""
    with explaining(name, field):
        return _snapshot(name, files)


@contextmanager
def explaining(name: str, field: str = "model") -> Iterator[None]:
    """Turn a failure to read the model `name` into a sentence."""
    try:
        yield
    except DecodingError:
        raise
    except Exception as error:  # the hub, transformers and safetensors share no base class
        raise DecodingError(_explain(name, error), field) from error


def revision(name: str) -> str | None:
    """The commit that the cached files come from; None for a folder or a GGUF file."""
    from huggingface_hub import try_to_load_from_cache

    local = Path(name).is_dir() or gguf_file(name)
    config = None if local else try_to_load_from_cache(name, "config.json")
    return Path(config).parent.name if isinstance(config, str) else None


def has_file(name: str, file: str) -> bool:
    """Whether `file` is in the model's folder, or has been fetched."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name, file).is_file()
    return isinstance(try_to_load_from_cache(name, file), str)


def _cached(name: str, files: Sequence[str]) -> bool:
    # transformers builds an empty tokenizer, without complaint, from a config alone.
    return has_file(name, "tokenizer.json" if files == TOKENIZER_FILES else "config.json")


def _download(name: str, files: Sequence[str], progress: Progress) -> Path:
    from tqdm.auto import tqdm

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n or 0)
            if self.unit == "B" and self.total and self.n:
                done = f"{self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
                progress(f"Downloading {done}", min(1.0, self.n / self.total))

    return _snapshot(name, files, tqdm_class=Reporter)


def _snapshot(name: str, files: Sequence[str], **options: Any) -> Path:
    """The files at the commit that the config comes from, in a folder named after it.

    A mirror of the hub can announce a later commit than the one whose files it holds.
    """
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    with suppress(errors.EntryNotFoundError):
        options["revision"] = Path(hf_hub_download(name, "config.json")).parent.name
    folder = snapshot_download(name, allow_patterns=list(files), ignore_patterns="*/*", **options)
    return Path(str(folder))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _explain(name: str, error: Exception) -> str:
    from huggingface_hub import errors

    causes = list(_causes(error))
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return f"{quoted(name)} is too long for the name of a model."

    def among(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes}
    if _OLLAMA_NAME.fullmatch(name) and not Path(name).exists():
        return (
            f"{name} looks like the name of an Ollama model. Run `ollama show --modelfile {name}`, "
            "and give the path on its FROM line as the model: that is a GGUF file. Or give the "
            "model's name on Hugging Face."
        )
    if Path(name).is_dir() and not Path(name, "config.json").exists():
        for file in Path(name).glob("*.gguf"):
            return f"{name} has no config.json. Give a GGUF file by its whole path, as in {file}."
    if among(errors.GatedRepoError):
        return (
            f"{name} is gated. Accept its terms on its Hugging Face page, then run "
            "`hf auth login` or set HF_TOKEN."
        )
    if among(errors.RepositoryNotFoundError, errors.HFValidationError) or statuses & {
        401,
        403,
        404,
    }:
        return (
            f"Unknown model {name!r}: it is neither a folder nor a Hugging Face model "
            "that you have access to."
        )
    if any(map(out_of_memory, causes)):
        return f"There is not enough memory to load {name}. Choose a smaller model."
    unreachable = any("httpx" in type(cause).__module__ for cause in causes)
    if unreachable or among(errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled):
        return (
            f"{name} is not on this machine yet, and Hugging Face cannot be reached. "
            "Connect to the network and try again, or give --model a folder that holds one."
        )
    if "gguf" in name.lower() and "model_type" in str(error):
        return f"{name} has no config.json. Name one of its files, as in {name}/FILE.gguf."
    if "trust_remote_code" in str(error):
        return f"{name} needs code of its own to run, and remote code is never trusted."
    if "ignore_mismatched_sizes" in str(error):
        return f"The shapes of the weights of {name} do not fit its config."
    if among(ImportError):
        return _missing_package(name, error)
    first_line = str(error).strip().partition("\n")[0]
    return f"{name} could not be loaded: {first_line}"


def _missing_package(name: str, error: Exception) -> str:
    said = " ".join(str(error).split())
    # Without sentencepiece, transformers tries the file as tiktoken's, and reports only that.
    tried_both = "tiktoken" in said and importlib.util.find_spec("sentencepiece") is None
    if tried_both and has_file(name, "tokenizer.model"):
        packages = "sentencepiece protobuf"
    elif found := _PIP_INSTALL.search(said):
        packages = found[1]
    else:
        return f"{name} could not be loaded: {said}"
    return (
        f"{name} needs a package that is not installed. Run `pip install {packages}`, and start "
        "again."
    )


def out_of_memory(error: BaseException) -> bool:
    """torch reports it as a RuntimeError, worded differently on each device."""
    words = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
    said = isinstance(error, RuntimeError | OSError) and any(w in str(error).lower() for w in words)
    return said or isinstance(error, MemoryError)
