"""Whether a key stands where the server looks for it. A server passes over any other in silence."""

import re

from engine.interop.formats.pasted import TEMPLATE, Entry, Pasted
from engine.interop.profile import EngineProfile
from engine.interop.settings import CONVERSATION_KEYS, SYSTEM_KEYS, usual_name

# In an address, or as the method of the SDK that sends there.
_OPENAI_ROUTE = re.compile(r"/(completions|responses|v1/messages)\b|\.(create|parse)\b")
_ANTHROPIC_ROUTE = re.compile(r"/v1/messages\b")  # it takes `system` beside `messages`
_SDK_ONLY = "extra_body exists only in OpenAI's Python SDK"
_RAW_ROUTE = re.compile(r"/generate\b|(?<!chat)/completions?\b")


def is_a_request(pasted: Pasted) -> bool:
    """Whether the text is something that a server gets, and not a bare list of settings."""
    names = {entry.name for entry in pasted.entries} | {entry.place for entry in pasted.entries}
    if pasted.is_sent and ("text" in names or _OPENAI_ROUTE.search(pasted.context)):
        return True
    return not names.isdisjoint(("prompt", "messages", "options", "sampling_params"))


class Places:
    """Each answer is the reason why the engine misses an entry, or is empty if it finds it.

    A body with no address may be the keywords of a client, so less can be said about it.
    """

    def __init__(self, pasted: Pasted, profile: EngineProfile, strict: bool) -> None:
        self._profile, self._context = profile, pasted.context
        self._is_nested = strict and bool(profile.nested_under) and is_a_request(pasted)
        is_named = pasted.engine is not None and pasted.certain
        is_known = is_named or self._is_nested or bool(_OPENAI_ROUTE.search(pasted.context))
        self._has_route = strict and pasted.is_sent and is_known
        self._has_messages = strict and any(
            entry.name == "messages" and entry.place != TEMPLATE for entry in pasted.entries
        )

    def caution(self, pasted: Pasted) -> list[str]:
        """A warning for keys that apply here only because the server is not known."""
        if not pasted.is_sent or self._has_route or "extra_body" not in pasted.signs:
            return []
        return [f"The keys inside extra_body apply here, but {_SDK_ONLY}."]

    def of_setting(self, entry: Entry) -> str:
        if self._is_nested:
            return self._unless_in(self._profile.nested_under, entry)
        is_flat = self._has_route and not self._profile.nested_under
        return self._unless_in("", entry) if is_flat else ""

    def of_part(self, entry: Entry) -> str:
        """For the conversation, a constraint or the setting for thinking."""
        profile = self._profile
        is_a_second_system = self._has_messages and usual_name(entry.name) in SYSTEM_KEYS
        if is_a_second_system and not _ANTHROPIC_ROUTE.search(self._context):
            return f'the chat route of {profile.title} takes it only as a message of role "system"'
        if not self._has_route:
            return ""
        if entry.name == "messages" and _RAW_ROUTE.search(self._context):
            return "" if "/chat" in self._context else "this route takes a prompt, not messages"
        return self._unless_in(
            profile.nested_under if entry.name in profile.nested_keys else "", entry
        )

    def drops(self, entry: Entry) -> bool:
        """Whether a part that the engine misses is left out. The others apply, with a warning."""
        key = usual_name(entry.name)
        return self._has_route and key in CONVERSATION_KEYS and key not in ("prompt", "messages")

    def _unless_in(self, place: str, entry: Entry) -> str:
        if entry.place in (place, TEMPLATE):
            return ""
        if place:
            return f"{self._profile.title} reads it only inside {place}"
        reason = f"{self._profile.title} reads it only at the top of the request"
        if entry.place == "extra_body":
            return f"{reason}, and {_SDK_ONLY}"
        return f"{reason}, not inside {entry.place[:40]}"
