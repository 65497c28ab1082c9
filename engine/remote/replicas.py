"""Workers as Ray Serve replicas. It needs the `ray` extra."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from engine.errors import DecodingError, validated
from engine.limits import LIMITS
from engine.models.backends.server import Server
from engine.plugins import load_plugin
from engine.remote.engine import RemoteEngine, WorkerLost
from engine.remote.messages import Message, WorkOrder
from engine.remote.worker import serve
from engine.runtime.engine import Engine

APPLICATION = "decoding-playground"
_PAUSE = 0.5  # seconds, for the router to learn of a death


class Replica:
    def __init__(self, plugins: Sequence[str], settings: dict[str, Any]) -> None:
        for plugin in plugins:
            load_plugin(plugin)
        self.engine = Engine(**settings)
        self.engine.load(settings["models"][0])

    async def __call__(self, order: WorkOrder) -> AsyncIterator[Message]:
        # A thread for each call: calls share passes, and one that is cancelled closes in turn.
        messages, thread = serve(self.engine, order), ThreadPoolExecutor(1)
        try:
            while message := await asyncio.wrap_future(thread.submit(next, messages, None)):
                yield message
        finally:
            thread.submit(messages.close)
            thread.shutdown(wait=False)


@validated
def on_ray(
    address: str,
    models: Annotated[Sequence[str], Field(min_length=1)],
    replicas: PositiveInt = 2,
    device: str | None = None,
    dtype: str | None = None,
    heads: Sequence[str] = (),
    plugins: Sequence[str] = (),
    servers: Sequence[Server | str] = (),
) -> RemoteEngine:
    """Start `replicas` engines on the cluster at `address`, each with the first of `models`.

    A replica takes a GPU if `device` is "cuda", and else its share of the free processors.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        from ray import serve as ray_serve
    except ImportError:
        message = "--ray needs an extra: run pip install '.[ray]' in a clone of the project."
        raise DecodingError(message) from None
    try:
        if not ray.is_initialized():
            ray.init(address, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, ValueError, RuntimeError, TimeoutError) as error:
        raise DecodingError(f"No Ray cluster answers at {address}: {error}", "ray") from None
    held, gpus = ray.cluster_resources(), int(str(device).startswith("cuda"))
    largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    cpus = int(min(largest, held.get("CPU", 0) // replicas))
    if not cpus or held.get("GPU", 0) < gpus * replicas:
        needed = "a processor and a GPU" if gpus else "a processor"
        raise DecodingError(
            f"The cluster is too small for {replicas} replicas: each needs {needed}.", "ray"
        )
    limits = {k: v for k, v in os.environ.items() if k.startswith("PLAYGROUND_MAX_")}
    deployment = ray_serve.deployment(
        Replica,
        num_replicas=replicas,
        max_ongoing_requests=4 * LIMITS.running_jobs,
        max_constructor_retry_count=2,
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus, "runtime_env": {"env_vars": limits}},
    )
    settings: dict[str, Any] = {"models": list(models), "heads": list(heads)}
    application = deployment.bind(list(plugins), {**settings, "device": device, "dtype": dtype})
    ray_serve.start(proxy_location="Disabled")  # recipes come through a handle: no port opens
    try:
        handle = ray_serve.run(application, name=APPLICATION, route_prefix=None)
    except RuntimeError as error:
        raise DecodingError(
            f"The replicas did not start: {str(error).strip().splitlines()[-1]}", "ray"
        ) from None
    return RemoteEngine(partial(_call, handle.options(stream=True)), **settings, servers=servers)


def _call(handle: Any, order: WorkOrder) -> Generator[Message, None, None]:
    from ray.exceptions import RayError

    messages = handle.remote(order)
    try:
        yield from messages
    except RayError:  # `serve` raises nothing, so the replica itself has failed
        time.sleep(_PAUSE)
        raise WorkerLost from None
    except GeneratorExit:
        messages.cancel()
        raise
