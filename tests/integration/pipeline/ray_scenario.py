"""Run by test_ray.py, in a network namespace of its own: two nodes, of which one is lost."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster


def main(data, output, *options):
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
    try:
        second = cluster.add_node(**node)
        cluster.wait_for_nodes()
        command = [sys.executable, "-m", "converters", "convert", "--executor", "ray", *options]
        env = os.environ | {"RAY_ADDRESS": cluster.address}
        run = subprocess.Popen([*command, data, "--output", output], env=env)
        spool = Path(output).with_name(f".{Path(output).name}.mindshard") / "spool"
        while run.poll() is None and not (any(spool.glob("*.chunk")) and is_busy(second)):
            time.sleep(0.02)
        assert run.poll() is None, "the second node never worked"
        cluster.remove_node(second, allow_graceful=False)
        print("converted", run.wait(), flush=True)
        Path(data).write_text("{broken\n")
        print(
            "refused",
            subprocess.run([*command, data, "--output", f"{output}2"], env=env).returncode,
        )
    finally:
        cluster.shutdown()


def is_busy(node):
    """Ray names a worker's process after the task that it runs."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    with suppress(psutil.Error):
        return any("_call" in " ".join(child.cmdline()) for child in raylet.children())
    return False


if __name__ == "__main__":
    main(*sys.argv[1:])
