"""A Dask cluster on this machine that dies during a run."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from padfuzz.campaign import pool
from padfuzz.errors import PadfuzzError
from padfuzz.store.corpus import Corpus

pytestmark = pytest.mark.campaign

distributed = pytest.importorskip("distributed")
SETTINGS = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
CLUSTER = f"""
import time, distributed
cluster = distributed.LocalCluster(processes=False, protocol="tcp://", scheduler_port=0, **{SETTINGS})
print(cluster.scheduler_address, flush=True)
time.sleep(600)
"""


def test_a_run_that_loses_its_scheduler_says_so_and_keeps_its_findings(with_faults, tmp_path):
    with_faults("ceil-ignored")
    corpus, pipes = Corpus(tmp_path / "corpus"), {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=tmp_path, **pipes) as cluster:
        try:
            line = "run --target target.py --op MaxPool --seed 1 --time 10m --json --scheduler"
            arguments = [sys.executable, "-m", "padfuzz", *line.split(), cluster.stdout.readline().strip()]
            run = subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, **pipes)
            while not corpus.folders() and run.poll() is None:
                time.sleep(0.1)
        finally:
            cluster.kill()
    out, err = run.communicate(timeout=600)
    assert run.returncode == 3 and "Traceback" not in err, err
    assert "The scheduler was lost" in json.loads(out)["error"] and corpus.entries()


def test_a_task_that_kills_its_workers_is_named():
    with (
        distributed.LocalCluster(scheduler_kwargs={"allowed_failures": 0}, **SETTINGS) as cluster,
        pytest.raises(PadfuzzError, match="workers died"),
        pool.opened(1, cluster.scheduler_address) as (executor, _),
    ):
        executor.submit(lambda: os.kill(os.getpid(), signal.SIGKILL)).result()
