"""From a recipe to a request for another engine, with all that is lost on the way."""

from engine.errors import look_up, quoted, validated
from engine.interop.constraints import ways_to_write
from engine.interop.engines import ENGINES, key_of
from engine.interop.forms import ExportForm, Part
from engine.interop.profile import EngineProfile
from engine.interop.settings import Values
from engine.interop.translation import Translation
from engine.interop.writers import WRITERS, Contents, filled, unwritable
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.strategies import Score

_LEFT_OUT: dict[Part, str] = {
    "system": "The system prompt is left out.",
    "turns": "The other turns of the conversation are left out.",
    "prefill": "The prefill is left out, so the answer would start from nothing.",
    "tools": "The tools are left out.",
    "thinking": "The setting for thinking is left out.",
    "raw": "The prompt would go through the chat template.",
    "seed": "The seed is left out.",
}


class Exported(Frozen):
    text: str
    lost: tuple[str, ...]  # a sentence for each thing that is left out or changed
    form: str = ""  # its key in the engine's `forms`
    usage: str = ""  # a sentence on where to send the text, or how to run it


@validated
def export_settings(
    recipe: Recipe, engine: str, form: str | None = None, *, encoder_decoder: bool = False
) -> Exported:
    """`recipe` as text for one of `ENGINES`, in one of that engine's `forms`.

    With no `form` it is the engine's usual one, or a request if only that can hold the recipe.
    Hidden defaults are switched off by name. Say if the model is an `encoder_decoder`.
    """
    profile = ENGINES[key_of(engine)]
    if isinstance(recipe.strategy, Score):  # the request is the one that would write the text
        recipe = recipe.replace(strategy=recipe.strategy.under)
    name = _best_form(recipe, profile) if form is None else form
    chosen = look_up(profile.forms, name, "form")
    if encoder_decoder:
        chosen = chosen.for_an_encoder_decoder()
        recipe = recipe.replace(chat=bool(recipe.messages))  # few of them have a chat template
    translation = Translation(recipe, profile, chosen)
    request = _Request(recipe, profile, chosen)
    contents = request.contents(translation.settings)
    if encoder_decoder and not profile.takes_generation_config:
        request.lost.append(f"This is an encoder-decoder model, which {profile.title} may not run.")
    return Exported(
        text=WRITERS[chosen.syntax](contents),
        lost=list(dict.fromkeys([*translation.lost, *request.lost])),
        form=name,
        usage=chosen.usage.format(url=chosen.api.url(contents.chat) if chosen.api else ""),
    )


def _best_form(recipe: Recipe, profile: EngineProfile) -> str:
    """A file of settings stays one when all that it lacks is a system prompt or a seed."""
    whole = "json" if "json" in profile.forms else next(iter(profile.forms))

    def shortfall(name: str) -> int:
        request = _Request(recipe, profile, profile.forms[name])
        return len({*request.lost} - {_LEFT_OUT["system"], _LEFT_OUT["seed"]})

    return min((profile.usual_form, whole), key=shortfall)


class _Request:
    """The parts of a recipe beside its samplers, as far as one form can hold them."""

    def __init__(self, recipe: Recipe, profile: EngineProfile, form: ExportForm) -> None:
        self._recipe, self._profile, self._form = recipe, profile, form
        self.lost: list[str] = []
        self._chat = recipe.chat or bool(recipe.messages) or not self._holds("raw")
        if self._chat:
            self._messages = self._conversation()
        else:  # as here, a raw prompt has no system prompt, tools or thinking
            self._messages = [{"role": "user", "content": recipe.prompt}]
        has_tools = self._chat and bool(recipe.tools) and self._holds("tools")
        has_thinking = self._chat and recipe.thinking is not None and self._holds("thinking")
        self._tools = list(recipe.tools) if has_tools else []
        self._thinking = recipe.thinking if has_thinking else None
        self._constraint = self._constraint_keys()
        self._run = self._stops() | self._seed()
        if recipe.prefix:
            self.lost.append("The forced tokens at the start of the answer are left out.")
        if recipe.heal:
            self.lost.append("Token healing is left out.")
        if recipe.date and self._chat:
            self.lost.append("The date is left out, so the chat template would print today's.")

    def contents(self, samplers: Values) -> Contents:
        return Contents(
            profile=self._profile,
            form=self._form,
            model=self._recipe.model,
            settings=samplers | self._run,
            messages=self._messages,
            chat=self._chat,
            tools=self._tools,
            thinking=self._thinking,
            constraint=self._constraint,
        )

    def _holds(self, part: Part) -> bool:
        """Ask only about a part that the recipe has: if the form lacks it, it is lost."""
        if part not in self._form.parts:
            self.lost.append(_LEFT_OUT[part])
        return part in self._form.parts

    def _is_writable(self, what: str, text: str) -> bool:
        if found := unwritable(self._form.syntax, text):
            self.lost.append(f"{what} is left out, because it holds {quoted(found)}.")
        return not found

    def _conversation(self) -> list[Values]:
        messages = self._recipe.conversation
        prefill = []
        if messages[-1]["role"] == "assistant" and len(messages) > 1:
            last = messages.pop()
            prefill = [last] if self._holds("prefill") else []
        system = messages[:1] if messages[0]["role"] == "system" else []
        turns = messages[len(system) :]
        is_one_question = [(each["role"], len(each)) for each in turns] == [("user", 2)]
        if not is_one_question and not self._holds("turns"):
            turns = [{"role": "user", "content": self._recipe.question}]
        if system and not (
            self._holds("system") and self._is_writable("The system prompt", system[0]["content"])
        ):
            system = []
        if self._form.syntax == "command" and not self._is_writable(
            "The prompt", turns[0]["content"]
        ):
            turns = []
        return [*system, *turns, *prefill]

    def _constraint_keys(self) -> Values:
        constraint, form = self._recipe.constraint, self._form
        if constraint is None:
            return {}
        ways = ways_to_write(constraint)
        kind = next((kind for kind in ways if kind in form.constraints), None)
        if kind is None:
            reason = "this form cannot hold it"
            if not any(
                kind in other.constraints for other in self._profile.forms.values() for kind in ways
            ):
                reason = f"{self._profile.title} cannot enforce it"
            self.lost.append(f"The constraint ({constraint.title}) is left out: {reason}.")
            return {}
        if constraint.jump_forward:
            self.lost.append("Jump-forward is left out, since a request cannot ask for it.")
        return dict(filled(form.constraints[kind], ways[kind]))

    def _stops(self) -> Values:
        most = self._profile.most_stops
        stops = [
            stop
            for stop in self._recipe.stop
            if self._is_writable(f"The stop string {quoted(stop)}", stop)
        ]
        if most is not None and len(stops) > most:
            self.lost.append(
                f"{self._profile.title} takes at most {most} stop strings, so "
                f"{quoted(stops[most:])} would not stop it."
            )
        return {"stop": stops[:most]} if stops else {}

    def _seed(self) -> Values:
        seed, accepted = self._recipe.seed, self._profile.ranges.get("seed")
        if seed is None or not self._holds("seed"):
            return {}
        if accepted and seed > accepted.high:
            self.lost.append(
                f"The seed is left out, because {self._profile.title}'s end at {accepted.high:,}."
            )
            return {}
        return {"seed": seed}
