"""How an output joins its prompt, where it does not simply follow the prompt's last token."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import Field

from engine.options import Frozen
from engine.samplers.stage import Context
from engine.vocabulary import Vocabulary


class Opening(Frozen):
    decoder_start: tuple[int, ...] = ()  # an encoder reads the prompt, and the decoder these
    healed: tuple[int, ...] = ()  # the end of the prompt, which the first token writes again
    # The bytes that the text leaves out where the first token begins with them: those of `healed`,
    # or the space that SentencePiece puts before every text.
    lead_hex: str = Field("", pattern="^(?:[0-9a-f]{2})*$")

    @property
    def lead(self) -> bytes:
        return bytes.fromhex(self.lead_hex)

    def applied(self, context: Context) -> Context:
        """`context`, whose `prompt` is the recipe's, as the model and the samplers see it."""
        prompt = context.prompt
        if self.decoder_start:
            return replace(context, prompt=self.decoder_start, source=prompt, lead=self.lead)
        return replace(context, prompt=prompt[: len(prompt) - len(self.healed)], lead=self.lead)

    def tokens_of(self, text: str, vocabulary: Vocabulary) -> Sequence[int]:
        """The tokens of an output that begins with `text`."""
        if self.decoder_start:
            return vocabulary.encode(text)
        with suppress(UnicodeDecodeError):  # the prompt may end in a part of a character
            joined = vocabulary.continuation(self.lead.decode() + text)
            if vocabulary.written(joined[:1]).startswith(self.lead):
                return joined
        return [*self.healed, *vocabulary.continuation(text)]
