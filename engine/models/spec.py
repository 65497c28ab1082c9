"""All that is known of a model before its weights load: enough to check a recipe."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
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
    # For an encoder-decoder model: what its decoder reads first, and what it never writes.
    decoder_start: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()

    @classmethod
    def load(cls, name: str, served: bool = False) -> "ModelSpec":
        """`served` says that a server runs the model, so that transformers need not be able to."""
        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        config = _served_config(name) if served else hub.pretrained(AutoConfig, name)
        _require_generator(name, config)
        if served and config.is_encoder_decoder:
            message = f"{name} is an encoder-decoder model, and a server can run only causal ones."
            raise DecodingError(message, "model")
        tokenizer = hub.pretrained(AutoTokenizer, name, files=hub.TOKENIZER_FILES)
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise DecodingError(f"{name} has no tokenizer files.", "model")
        if file := hub.gguf_file(name):
            return cls.of(name, config, tokenizer, None, gguf_files.end_tokens(file, tokenizer))
        generation: Any = None
        if hub.has_file(name, "generation_config.json"):
            with hub.explaining(name):
                generation = GenerationConfig.from_pretrained(name, local_files_only=True)
        elif config.is_encoder_decoder:  # an older checkpoint has these settings in its config
            generation = SimpleNamespace(**hub.config_fields(name))
        return cls.of(name, config, tokenizer, generation)

    @classmethod
    def of(
        cls, name: str, config: Any, tokenizer: Any, generation: Any, more_ends: Iterable[int] = ()
    ) -> "ModelSpec":
        """From transformers' config, tokenizer and generation config."""
        _require_generator(name, config)
        text, ends = _writing_config(config), set(more_ends)
        for source in (tokenizer, generation, text):
            given = getattr(source, "eos_token_id", None)
            ends.update([given] if isinstance(given, int) else given or [])
        inside = sorted(token for token in ends if 0 <= token < text.vocab_size)
        spec = cls(name, config, Vocabulary(tokenizer), tuple(inside))
        return spec._with_decoder(generation) if config.is_encoder_decoder else spec

    def _with_decoder(self, generation: Any) -> "ModelSpec":
        """With the start that `generate` gives its decoder, and any token that is forced next."""

        def setting(name: str) -> Any:
            given = (getattr(each, name, None) for each in (generation, self.config))
            return next((value for value in given if value is not None), None)

        if getattr(self.vocabulary.tokenizer, "separate_vocabs", False):
            message = f"{self.name} has one vocabulary for each language, which is not supported."
            raise DecodingError(message, "model")
        starts = map(setting, ("decoder_start_token_id", "bos_token_id"))
        if (start := next((token for token in starts if token is not None), None)) is None:
            raise DecodingError(
                f"{self.name} names no token for its decoder to start from.", "model"
            )
        forced = setting("forced_bos_token_id")
        return replace(
            self,
            decoder_start=(start,) if forced is None else (start, forced),
            banned=tuple(word[0] for word in setting("bad_words_ids") or () if len(word) == 1),
        )

    @property
    def is_encoder_decoder(self) -> bool:
        return bool(self.decoder_start)

    def require_same_tokens(self, other: "ModelSpec") -> None:
        if self.is_encoder_decoder != other.is_encoder_decoder:
            message = f"Only one of {other.name} and {self.name} is an encoder-decoder model."
            raise DecodingError(message, "model")
        if (token := self.vocabulary.first_difference(other.vocabulary)) is not None:
            ours, theirs = (spec.vocabulary.piece(token).label for spec in (self, other))
            raise DecodingError(
                f"{other.name} and {self.name} have different tokens: "
                f"id {token} is {theirs} in the one and {ours} in the other.",
                "model",
            )

    def require_source_fits(self, source: Sized, field: str) -> None:
        encoder = getattr(self.config, "encoder", None) or self.config
        names = ("max_encoder_position_embeddings", "max_position_embeddings")
        most = next(filter(None, (getattr(encoder, name, None) for name in names)), None)
        if most and len(source) > most:
            message = f"The source has {len(source):,} tokens, and {self.name} reads only {most:,}."
            raise DecodingError(message, field)
        at_most(len(source), LIMITS.source_tokens, "source tokens", field)

    @cached_property  # reading a transformers config is slow
    def width(self) -> int:
        """The number of logits, which padding may make larger than the tokenizer."""
        return int(_writing_config(self.config).vocab_size)

    @cached_property
    def layer_count(self) -> int:
        """Of the decoder, where the model has an encoder too."""
        text = _writing_config(self.config)
        names = ("num_decoder_layers", "decoder_layers", "num_hidden_layers")
        return int(next(filter(None, (getattr(text, name, None) for name in names))))

    @cached_property
    def context(self) -> int | None:
        """The most tokens that a path may hold; None for a model with no such bound."""
        text = _writing_config(self.config)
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

    if config.is_encoder_decoder:
        reads_text = config.model_type in auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
        return auto.AutoModelForSeq2SeqLM if reads_text else None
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


def _writing_config(config: Any) -> Any:
    """That of the part which writes the text."""
    if config.is_encoder_decoder:
        return getattr(config, "decoder", None) or config
    return config.get_text_config()


def _require_generator(name: str, config: Any) -> None:
    from transformers.models.auto import modeling_auto as auto

    writes = ("is_encoder_decoder", "is_decoder", "causal")
    if config.model_type in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not any(
        getattr(config, flag, False) for flag in writes
    ):
        kind = "an encoder"
    elif config.model_type and auto_class(config) is None:  # `_served_config` may give no type
        kind = "not a text generator"
    else:
        return
    raise DecodingError(
        f"{name} ({config.model_type}) is {kind}. Only causal language models and text-to-text "
        "encoder-decoder models can be decoded here.",
        "model",
    )
