"""The speed benchmark's timings as figures, and as a table."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from rich.table import Table

from engine.bench.speed import Timings
from engine.models.spec import ModelInfo
from engine.runtime.trace_builder import library_versions

PEER, PLAIN = "generate", "plain"
ASSISTED, LOOKUP, LLAMA_CPP = "assisted", "generate with lookup", "llama.cpp F16"
OPENVINO = "OpenVINO GenAI"
PEERS = (PEER, ASSISTED, LOOKUP, LLAMA_CPP, OPENVINO)
_PACKAGES = {LLAMA_CPP: "llama-cpp-python", OPENVINO: "openvino-genai"}


def figures(
    info: ModelInfo, settings: str, timings: Mapping[str, Timings], categories: Sequence[str] = ()
) -> dict[str, Any]:
    """`categories`, where given, has one for each prompt."""
    plain, peer = timings[PLAIN], timings.get(PEER)
    packages = [package for name, package in _PACKAGES.items() if name in timings]
    return {
        "model": info.model_dump(),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "libraries": {**library_versions(), **{name: version(name) for name in packages}},
        "settings": settings,
        "prompts": len(plain.outputs),
        "methods": {
            name: _figures(measured, plain, peer, categories) for name, measured in timings.items()
        },
    }


def _figures(
    measured: Timings, plain: Timings, peer: Timings | None, categories: Sequence[str]
) -> dict[str, Any]:
    pairs = zip(measured.outputs, plain.outputs, strict=True)
    return {
        "tokens": measured.tokens,
        "tokens_a_second": measured.rate,
        "tokens_a_pass": measured.tokens_a_pass,
        "same_as_plain": sum(a.tokens == b.tokens for a, b in pairs),
        "against_plain": measured.rate / plain.rate,
        "quartiles_against_plain": measured.spread_against(plain),
        "against_plain_by_category": {
            name: measured.among(categories, name).rate / plain.among(categories, name).rate
            for name in dict.fromkeys(categories)
        },
        "against_generate": peer and measured.rate / peer.rate,
        "quartiles": peer and measured.spread_against(peer),
    }


def _ratio(value: float | None, quartiles: tuple[float, float]) -> str:
    return "" if value is None else f"{value:.2f} ({quartiles[0]:.2f}–{quartiles[1]:.2f})"


def _shape(found: dict[str, Any] | None) -> str:
    if found is None:
        return ""
    eager = f" CUDA graphs failed: {found['graphs_failed']}" if found["graphs_failed"] else ""
    return (
        f" A step reads {found['weights_gb']:.2f} GB in {found['step_ms']:.2f} ms: "
        f"{found['share_of_bandwidth']:.0%} of the {found['bandwidth_is']} "
        f"{found['bandwidth_gb_s']:,.0f} GB/s. A 64-node Medusa round, with drafting, takes "
        f"{found['round_against_step']:.2f} steps.{eager}"
    )


def table(report: dict[str, Any]) -> Table:
    model = report["model"]
    shown = Table(
        *("Method", "Tokens", "Tokens/s", "Tokens/pass", "× plain", "Worst", "× generate", "Same"),
        title=f"{model['name']}: {report['prompts']} prompts, {report['settings']}",
        caption=f"{model['device']}, {model['dtype']}, {model['path']} path; {report['machine']}. "
        "In brackets: quartiles over the prompts. Worst: × plain in the slowest category of "
        f"prompts. Same: outputs equal to plain decoding's.{_shape(report.get('shape'))}",
    )
    for name, row in report["methods"].items():
        shown.add_row(
            name,
            f"{row['tokens']:,}",
            f"{row['tokens_a_second']:.1f}",
            f"{row['tokens_a_pass']:.2f}",
            _ratio(row["against_plain"], row["quartiles_against_plain"]),
            f"{min(row['against_plain_by_category'].values(), default=row['against_plain']):.2f}",
            _ratio(row["against_generate"], row["quartiles"]),
            str(row["same_as_plain"]),
        )
    return shown
