"""The speed benchmark as an SVG picture: a bar for each method, and its quartiles."""

from html import escape
from typing import Any

from engine.bench.report import PEER, PEERS

_WIDTH, _ROW, _LEFT, _RIGHT, _TOP = 820, 30, 200, 190, 58
_OURS, _THEIRS = "#2563eb", "#94a3b8"


def svg(report: dict[str, Any]) -> str:
    methods = report["methods"]
    against, spread, base = "against_generate", "quartiles", "transformers' generate"
    if PEER not in methods:
        against, spread, base = "against_plain", "quartiles_against_plain", "plain decoding"
    scale = (_WIDTH - _LEFT - _RIGHT) / max(max(m[against], *m[spread]) for m in methods.values())
    height = _TOP + _ROW * len(methods) + 34

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 24, f"Speed against {base}", 'font-size="16" font-weight="bold"'),
        text(
            16, 44, f"{report['model']['name']}, {report['prompts']} prompts, {report['settings']}"
        ),
        text(16, height - 12, "Blue is this engine. Lines span the quartiles over the prompts."),
    ]
    for place, (name, row) in enumerate(sorted(methods.items(), key=lambda m: -m[1][against])):
        y, (low, high) = _TOP + _ROW * place, (_LEFT + scale * each for each in row[spread])
        colour, length = _THEIRS if name in PEERS else _OURS, scale * row[against]
        label = f"{row[against]:.2f}× · {row['tokens_a_second']:.0f} tokens/s"
        parts += [
            text(
                _LEFT - 10,
                y + 16,
                name if len(name) < 28 else f"{name[:12]}…{name[-14:]}",
                'text-anchor="end"',
            ),
            f'<rect x="{_LEFT}" y="{y}" width="{length:.1f}" height="22" rx="3" fill="{colour}"/>',
            f'<path d="M{low:.1f} {y + 6}v10m0 -5H{high:.1f}m0 -5v10" stroke="#111" fill="none"/>',
            text(max(high, _LEFT + length) + 8, y + 16, label),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="13" fill="#111">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
