"""All that is known of a model before its weights load: enough to check a recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from engine.errors import DecodingError
from engine.models import gguf_files, hub
from engine.models.chat import Chat, ChatTemplate, one_turn
from engine.options import Frozen
from engine.vocabulary import Vocabulary

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class ModelInfo(Frozen):
    """Which weights ran, where and how. `notes` says why a faster way was not taken."""

    name: str
    revision: str | None
    device: str
    dtype: str
    path: Literal["fast", "reference", "path by path", "server"]
    weights: str
    notes: tuple[str, ...] = ()
    top: int | None = None  # a server gives only this many of the likeliest tokens


@dataclass(frozen=True)
class ModelSpec:
    """A model's config, tokenizer and end tokens."""

    name: str
    config: Any
    vocabulary: Vocabulary
    end_tokens: tuple[int, ...]
    top: int | None = None  # as in `ModelInfo`

    @classmethod
    def load(cls, name: str, served: bool = False) -> "ModelSpec":
        """`served` says that a server runs the model, so that transformers need not be able to."""
        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        config = _served_config(name) if served else hub.pretrained(AutoConfig, name)
        _require_causal(name, config)
        tokenizer = hub.pretrained(AutoTokenizer, name, files=hub.TOKENIZER_FILES)
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise DecodingError(f"{name} has no tokenizer files.", "model")
        if file := hub.gguf_file(name):
            return cls.of(name, config, tokenizer, None, gguf_files.end_tokens(file, tokenizer))
        generation = None
        if hub.has_file(name, "generation_config.json"):
            with hub.explaining(name):
                generation = GenerationConfig.from_pretrained(name, local_files_only=True)
        return cls.of(name, config, tokenizer, generation)

    @classmethod
    def of(
        cls, name: str, config: Any, tokenizer: Any, generation: Any, more_ends: Iterable[int] = ()
    ) -> "ModelSpec":
        """From transformers' config, tokenizer and generation config."""
        _require_causal(name, config)
        text, ends = config.get_text_config(), set(more_ends)
        for source in (tokenizer, generation, text):
            given = getattr(source, "eos_token_id", None)
            ends.update([given] if isinstance(given, int) else given or [])
        inside = sorted(token for token in ends if 0 <= token < text.vocab_size)
        return cls(name, config, Vocabulary(tokenizer), tuple(inside))

    def require_same_tokens(self, other: "ModelSpec") -> None:
        if (token := self.vocabulary.first_difference(other.vocabulary)) is not None:
            ours, theirs = (spec.vocabulary.piece(token).label for spec in (self, other))
            raise DecodingError(
                f"{other.name} and {self.name} have different tokens: "
                f"id {token} is {theirs} in the one and {ours} in the other.",
                "model",
            )

    @cached_property  # reading a transformers config is slow
    def width(self) -> int:
        """The number of logits, which padding may make larger than the tokenizer."""
        return int(self.config.get_text_config().vocab_size)

    @cached_property
    def context(self) -> int | None:
        """The most tokens that a path may hold; None for a model with no such bound."""
        text = self.config.get_text_config()
        length = getattr(text, "max_position_embeddings", getattr(text, "max_seq_len", None))
        return length if length and length > 0 else None

    @property
    def has_template(self) -> bool:
        return bool(self.vocabulary.tokenizer.chat_template)

    @property
    def document_start(self) -> list[int]:
        """What stands before a text that has no prompt, so that its first token is scored too."""
        vocabulary = self.vocabulary
        # Some chat models name the start of a turn as their first token, and keep this one too.
        separator = vocabulary.find("<|endoftext|>")
        usual = (separator, vocabulary.tokenizer.bos_token_id, *self.end_tokens)
        fallback = [token for token in usual if token is not None][:1]
        added = vocabulary.encode("", add_special_tokens=True)
        return added[:1] or fallback

    @property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.name, self.vocabulary)

    def encode_prompt(self, prompt: str, chat: bool, system: str | None) -> list[int]:
        if not (chat and self.has_template):
            return self.vocabulary.encode(prompt, add_special_tokens=True)
        return self.template.encode(Chat(one_turn(prompt, system)), "system" if system else "chat")


def auto_class(config: Any) -> Any:
    """The class of transformers that builds this model; None if it generates no text.

    A model that also reads images is given text alone.
    """
    from transformers.models.auto import modeling_auto as auto

    if config.model_type in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return auto.AutoModelForCausalLM
    if config.model_type in auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return auto.AutoModelForImageTextToText
    return None


def _served_config(name: str) -> Any:
    """A server may run an architecture that transformers does not know. Its sizes are enough."""
    from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig

    if hub.gguf_file(name):
        return hub.pretrained(AutoConfig, name)
    fields = hub.config_fields(name)
    if fields.get("model_type") in CONFIG_MAPPING:
        return hub.pretrained(AutoConfig, name)
    fields |= fields.get("text_config") or {}
    if not isinstance(fields.get("vocab_size"), int):
        raise DecodingError(f"The config of {name} gives no vocab_size.", "model")
    needed = ("vocab_size", "max_position_embeddings", "max_seq_len", "eos_token_id")
    return PreTrainedConfig(**{key: fields[key] for key in needed if key in fields})


def _require_causal(name: str, config: Any) -> None:
    from transformers.models.auto import modeling_auto as auto

    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder model"
    elif config.model_type in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not (
        getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    ):
        kind = "an encoder"
    elif config.model_type and auto_class(config) is None:  # `_served_config` may give no type
        kind = "not a text generator"
    else:
        return
    raise DecodingError(
        f"{name} ({config.model_type}) is {kind}. Only causal language models can be decoded here.",
        "model",
    )
