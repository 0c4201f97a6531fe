"""A real Ray cluster that only this machine can reach. benchmarks/scorer.py uses it too.

Ray listens on every interface with no password, so it runs where there is only loopback.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

# The end of the first process also ends all of Ray's.
OFFLINE = ["bwrap", "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid"]
VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_HEAD = """
import sys, ray, ray._private.node
# The dashboard's process starts even when it is turned off, and asks which cloud it is in.
ray._private.node.Node.start_api_server = lambda *arguments, **options: None
options = {"include_dashboard": False, "object_store_memory": 100 << 20, "log_to_driver": False}
started = ray.init("local", num_cpus=2, _temp_dir=sys.argv[1], **options)
print(started.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


def is_offline():
    with open("/proc/net/route") as routes:
        return len(routes.readlines()) <= 1 and socket.if_nameindex()[0][1] == "lo"


@contextmanager
def cluster():
    """Its address, and a function that kills a worker in the middle of a task."""
    assert is_offline()
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", _HEAD, folder]
        with subprocess.Popen(command, env=os.environ | VARIABLES, **pipes) as head:
            yield head.stdout.readline().strip(), lambda: _kill_a_busy_worker(head.pid)


def _kill_a_busy_worker(head):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for process in psutil.Process(head).children(recursive=True):
            with suppress(psutil.Error):
                if "ray::_on_worker" in process.cmdline()[:1] and process.children():
                    process.kill()
                    return
        time.sleep(0.05)
    raise TimeoutError("No worker was busy.")
