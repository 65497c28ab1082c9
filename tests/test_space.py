import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_requirements_resolve_beside_what_a_space_adds():
    card = yaml.safe_load((ROOT / "README.md").read_text("utf-8").split("---")[1])
    added = [f"gradio[oauth,mcp]=={card['sdk_version']}", "spaces", "uvicorn>=0.14", "websockets"]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--python-version"]
    pinned = subprocess.check_output(
        [*command, card["python_version"], "--python-platform", "x86_64-manylinux_2_36"],
        input="\n".join([(ROOT / "requirements.txt").read_text(), *added]),
        text=True,
    )
    assert f"gradio=={card['sdk_version']}\n" in pinned
    assert "torch==2.13.0" in pinned  # ZeroGPU takes only a few versions
