"""What can be checked of Windows and macOS from another system."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine.constraints import sandbox

ROOT = Path(__file__).parents[1]
UNIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
AS_ON_WINDOWS = """
import runpy, signal, sys
sys.modules["resource"] = None
del signal.setitimer, signal.ITIMER_PROF
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_no_module_imports_a_unix_module_unconditionally():
    for file in [*(ROOT / "engine").rglob("*.py"), *(ROOT / "playground").rglob("*.py")]:
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.Import):
                assert not {each.name for each in node.names} & UNIX_ONLY, file
            elif isinstance(node, ast.ImportFrom):
                assert node.module not in UNIX_ONLY, file


def test_a_constraint_compiles_with_no_timer_and_no_resource_module(engine, monkeypatch):
    command = [sys.executable, "-P", "-c", AS_ON_WINDOWS, sandbox.CHILD[-1]]
    monkeypatch.setattr(sandbox, "CHILD", command)
    monkeypatch.setattr(sandbox, "_HAS_TIMER", False)
    rule = {"type": "regex", "pattern": "Windows 1[01]"}
    assert [engine.check(rule, f"Windows {n}").accepted for n in (11, 12)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"])
def test_the_requirements_install_with_no_compiler(platform):
    command = [sys.executable, "-m", "uv", "pip", "compile", "requirements.txt"]
    target = ["--python-version", "3.12", "--python-platform", platform, "--no-python-downloads"]
    wheels = ["--only-binary", ":all:", "--no-binary", "rouge-score"]  # which is pure Python
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    pinned = subprocess.check_output([*command, *target, *wheels], cwd=ROOT, env=environment)
    assert b"torch==2.13.0" in pinned
