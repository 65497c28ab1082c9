"""Another engine's request, as the tabs are offered it."""

import re
from dataclasses import dataclass

from engine import Recipe, read_settings
from engine.interop import Imported, read_answer
from playground.ui.actions import Set
from playground.ui.settings import PROMPT_FIELDS, Exchange, typed_fields
from playground.ui.state import PASTING, set_recipe

_MOVED_OUT = re.compile(r""""(reasoning\w*|thinking)"\s*:\s*"[^"]|"tool_calls"\s*:\s*\[\s*\{""")


@dataclass(frozen=True)
class PastedRequest:
    imported: Imported
    answer: str  # what the engine wrote, if that was pasted too
    response: str = ""  # the response body that held the answer, if one did

    @classmethod
    def read(cls, typed: Exchange) -> "PastedRequest":
        answer = read_answer(typed.answer) if typed.answer.strip() else ""
        response = typed.answer.strip() if answer != typed.answer else ""
        return cls(read_settings(typed.request, typed.read_as), answer, response)

    @property
    def warnings(self) -> list[str]:
        found = list(self.imported.warnings)
        if self.response and not self.answer:
            found.append("The response holds no text, so there is no answer to score.")
        if _MOVED_OUT.search(self.response):
            found.append(
                "The server took reasoning or a tool call out of the model's text. To score all "
                "that the model wrote, paste it as the model wrote it."
            )
        return found

    @property
    def has_prompt(self) -> bool:
        return bool({"prompt", "messages"} & self.imported.fields.keys())

    @property
    def recipe(self) -> Recipe:
        """Where it has no prompt of its own, this one's is a stand-in."""
        return Recipe(prompt="-").replace(**self.imported.fields)

    @property
    def taken(self) -> Set:
        """The changes to the header, which also put the paste away. The chain is a tab's to take.

        A request brings its prompt whole, and what it leaves out is reset. Settings by
        themselves change only what they name.
        """
        names = {*self.imported.fields} - {"chain"}
        if self.has_prompt:
            names |= {*PROMPT_FIELDS, "prefill", "stop", "seed", "max_tokens"}
        typed = typed_fields(self.recipe)
        shared = set_recipe(**{name: value for name, value in typed.items() if name in names})
        return shared | Set({PASTING: False})
