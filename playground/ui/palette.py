"""The colours, for both the style sheet and the figures. Each has one meaning everywhere."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Palette:
    page: str
    card: str
    line: str
    ink: str
    muted: str
    kept: str  # the model's own, or still in play
    kept_wash: str
    removed: str  # cut, masked or rejected
    removed_wash: str
    accepted: str  # drafted, and accepted
    accepted_wash: str
    rest: str  # the tail
    surprise: str
    forced: str  # given, not chosen: forced tokens and the prompt

    def css(self) -> str:
        return "".join(
            f"--{name.replace('_', '-')}:{value};" for name, value in asdict(self).items()
        )


LIGHT = Palette(
    page="#f5f6f8",
    card="#ffffff",
    line="#dde2ea",
    ink="#1b2333",
    muted="#586580",
    kept="#0b62b8",
    kept_wash="#e5f0fb",
    removed="#b83e00",
    removed_wash="#fdebe0",
    accepted="#00734f",
    accepted_wash="#cdeedf",
    rest="#9aa4b3",
    surprise="#f2b632",
    forced="#7442c8",
)
DARK = Palette(
    page="#10141c",
    card="#191f2b",
    line="#303949",
    ink="#e8ecf3",
    muted="#9facc2",
    kept="#62aef7",
    kept_wash="#1e3350",
    removed="#ff9a5c",
    removed_wash="#43291b",
    accepted="#4fd1a1",
    accepted_wash="#17473a",
    rest="#66738a",
    surprise="#875f00",
    forced="#bb9af7",
)
