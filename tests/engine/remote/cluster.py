"""A Ray cluster that stays on this machine, for a process that has not yet imported Ray."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def local_cluster(cpus=2):
    """Yields its address."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks cloud metadata addresses where it runs, even with usage
        # statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        os.environ.update(
            HOME=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # so it binds to loopback
        )
        import ray

        cluster = ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=100_000_000,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=home,
        )
        try:
            yield cluster.address_info["gcs_address"]
        finally:
            ray.shutdown()
