"""Another engine's request, as the tabs are offered it."""

from dataclasses import dataclass

from engine import Recipe, read_settings
from engine.interop import Imported, read_answer
from playground.ui.actions import Set
from playground.ui.settings import PROMPT_FIELDS, Exchange, typed_fields
from playground.ui.state import PASTING, set_recipe


@dataclass(frozen=True)
class PastedRequest:
    imported: Imported
    answer: str  # what the engine wrote, if that was pasted too

    @classmethod
    def read(cls, typed: Exchange) -> "PastedRequest":
        answer = read_answer(typed.answer) if typed.answer.strip() else ""
        return cls(read_settings(typed.request, typed.read_as), answer)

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

        A request brings its prompt whole, and what it leaves out is cleared. Settings by
        themselves change only what they name.
        """
        names = {*self.imported.fields} - {"chain"}
        if self.has_prompt:
            names |= {*PROMPT_FIELDS, "prefill", "stop", "seed"}
        typed = typed_fields(self.recipe)
        shared = set_recipe(**{name: value for name, value in typed.items() if name in names})
        return shared | Set({PASTING: False})
