"""Two real replicas on a local Ray cluster, in a process of their own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from engine import on_ray
from tests.engine.remote.cluster import local_cluster

ROOT = Path(__file__).parents[3]
# It slows a run, so that there is a middle to kill it in, and notes the process of each position.
PLUGIN = """
import os, time
from engine import Stage

class Noting(Stage):
    type: str = "noting"
    file: str

    def apply(self, logits, at):
        time.sleep(0.1)
        with open(self.file, "a") as notes:
            print(at.position, os.getpid(), file=notes)
        return logits
"""


def kill_mid_run(folder, recipe):
    from engine import load_plugin

    plugin, notes = Path(folder, "noting.py"), Path(folder, "notes")
    plugin.write_text(PLUGIN)
    load_plugin(str(plugin))
    with local_cluster() as address:
        front = on_ray(address, [recipe["model"]], 2, "cpu", plugins=[str(plugin)])
        chain = [{"type": "noting", "file": str(notes)}]
        with front.stream({**recipe, "chain": chain}) as stream:
            streamed = [next(stream).text for _ in range(6)]
            os.kill(int(notes.read_text().split()[1]), signal.SIGKILL)
            streamed += [step.text for step in stream]
    return {
        "streamed": "".join(streamed),
        "trace": stream.trace.model_dump(mode="json", include={"tokens", "warnings"}),
        "processes": len({line.split()[1] for line in notes.read_text().splitlines()}),
    }


@pytest.mark.slow
def test_a_run_goes_on_when_its_replica_is_killed(engine, recipe, tmp_path):
    own = recipe(max_tokens=40)
    command = [sys.executable, __file__, str(tmp_path), json.dumps(own)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run(command, env=environment, check=True, timeout=600)
    seen, alone = json.loads((tmp_path / "seen").read_text()), engine.run(own)
    assert (seen["streamed"], seen["trace"]["tokens"]) == (alone.text, alone.tokens)
    assert seen["processes"] == 2
    assert "A worker was lost after" in seen["trace"]["warnings"][0]


if __name__ == "__main__":
    found = kill_mid_run(sys.argv[1], json.loads(sys.argv[2]))
    Path(sys.argv[1], "seen").write_text(json.dumps(found))
