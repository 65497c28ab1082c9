"""What `ollama show` prints, with or without `--parameters`."""

import re

from engine.interop.engines import ENGINES
from engine.interop.formats import lines
from engine.interop.formats.pasted import Entry, Pasted

_SECTION = re.compile(r" {0,2}(Model|Capabilities|Projector|Parameters|System|License|Metadata)")
_COLUMNS = re.compile(r"\s*+([a-z_]+) {2,}+\S.*")
_PADDING = re.compile(" {4,}")  # it aligns the words of a value as if they were columns


def _sections(text: str) -> dict[str, list[str]]:
    """The lines under each heading. Those before any heading count as parameters."""
    sections: dict[str, list[str]] = {}
    heading = "Parameters"
    for line in map(str.rstrip, text.split("\n")):
        if found := _SECTION.fullmatch(line):
            heading = found[1]
        elif line and not re.match(r"(\S*[$%>] )?ollama show\b", line):
            sections.setdefault(heading, []).append(line.strip())
    return sections


def matches(text: str) -> bool:
    rows = [_COLUMNS.fullmatch(line) for line in _sections(text).get("Parameters", ())]
    names = [row[1] for row in rows if row]
    return len(names) == len(rows) and any(map(ENGINES["ollama"].setting_named, names))


def read(text: str) -> Pasted:
    sections = _sections(text)
    pasted = lines.read("\n".join(sections["Parameters"]))
    pasted.engine, pasted.certain = "ollama", "Model" in sections
    pasted.evidence = "the text has the columns that `ollama show` prints"
    padded = False
    for index, entry in enumerate(pasted.entries):
        if entry.name == "stop" and any(_PADDING.search(str(stop)) for stop in entry.value):
            stops = [_PADDING.sub(" ", str(stop)) for stop in entry.value]
            pasted.entries[index], padded = Entry("stop", stops), True
    if system := [line for line in sections.get("System", ()) if line != "..."]:
        pasted.entries.append(Entry("system", "\n".join(system)))
    if padded or system:
        pasted.warnings.append(
            "`ollama show` changes the spaces in texts, and shortens the system prompt. "
            "`ollama show --modelfile` gives them as they are."
        )
    return pasted
