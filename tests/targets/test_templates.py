"""Workers that are copies of a template: they must be no different from those that start from scratch."""

import json
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="there are templates only on Linux")

DESCRIBES_ITS_PROCESS = """
import gc, json, os, signal, sys, warnings
import onnx

with warnings.catch_warnings(record=True) as shown:
    warnings.warn("seen")
state = {
    "hash": hash("a string"),
    "path": sys.path,
    "environment": {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")},
    "folder": os.getcwd(),
    "padfuzz": sorted(name for name in sys.modules if name.partition(".")[0] in ("padfuzz", "click")),
    "main": getattr(sys.modules["__main__"], "__file__", None),
    "warnings": len(shown),
    "collects": gc.isenabled(),
    "descriptors": len(os.listdir("/proc/self/fd")),
    "leads its group": os.getpgrp() == os.getpid(),
    "reaps": repr(signal.getsignal(signal.SIGCHLD)),
    "is a copy": "-c" not in sys.orig_argv,
}
with open(__file__ + ".json", "w") as file:
    json.dump(state, file)

def run(model, inputs):
    from onnx.reference import ReferenceEvaluator
    return ReferenceEvaluator(model).run(None, inputs)
"""

WITH_TEMPLATES = """
import os, signal, sys, time
from padfuzz.isolation.templates import WORKER_ENVIRONMENT, make_templates
os.environ.update(WORKER_ENVIRONMENT)
make_templates()
from padfuzz.isolation.worker import Job, Worker

def children():
    return [int(pid) for pid in open(f"/proc/self/task/{os.getpid()}/children").read().split()]

worker = Worker(sys.executable, "user_file", "target.py")

def ask(seconds=30):
    reply = worker.ask([Job("run", b"", {})], seconds)[0]
    return reply.value[0].item() if reply.status == "outputs" else f"{reply.status}: {reply.value}"
"""
SAYS_IF_IT_IS_A_COPY = "return [np.array('make_templates' in sys.orig_argv[2])]"


@pytest.fixture
def with_templates(tmp_path, monkeypatch):
    """Runs a script that has templates and a `worker`, and returns the lines that it prints.

    The worker's target has this body, and a thread, so that it answers in the process that was started.
    """
    monkeypatch.setenv("PYTHONHASHSEED", "0")

    def run(body, script):
        head = "import os, signal, sys, threading, time\nimport numpy as np\n"
        thread = "threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
        (tmp_path / "target.py").write_text(f"{head}{thread}def run(model, inputs):\n    {body}\n")
        line = [sys.executable, "-c", WITH_TEMPLATES + textwrap.dedent(script)]
        return subprocess.check_output(line, cwd=tmp_path, text=True, timeout=120).splitlines()

    return run


def test_a_campaigns_worker_is_a_copy_in_the_same_state_as_a_new_process(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    (tmp_path / "target.py").write_text(DESCRIBES_ITS_PROCESS)

    def state(*python_options):
        line = [sys.executable, *python_options, "-m", "padfuzz", "run", "--target=target.py", "--cases=1"]
        subprocess.run(
            [*line, "--jobs=1", "--seed=1", "--op=Pad"], cwd=tmp_path, check=True, capture_output=True
        )
        return json.loads((tmp_path / "target.py.json").read_text())

    copy, new = state(), state("-B")  # A copy would inherit an option, so with one there are no templates.
    assert copy.pop("is a copy") and not new.pop("is a copy")
    assert copy == new


def test_a_worker_that_is_stopped_starts_again_from_scratch(with_templates):
    assert with_templates(SAYS_IF_IT_IS_A_COPY, "print(ask()); worker.stop(); print(ask())") == [
        "True",
        "False",
    ]


def test_a_worker_starts_from_scratch_if_the_templates_were_killed(with_templates):
    script = """
    for template in children():
        os.kill(template, signal.SIGKILL)
        os.waitpid(template, 0)
    print(ask())
    """
    assert with_templates(SAYS_IF_IT_IS_A_COPY, script) == ["False"]


@pytest.mark.parametrize(
    ("body", "seconds", "said"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", 30, "crash: killed by SIGKILL"),
        ("os._exit(7)", 30, "crash: exited with status 7"),
        ("time.sleep(600)", 0.1, "hang: gave no answer within its time limit"),
    ],
)
def test_how_a_copy_ends_is_reported(with_templates, body, seconds, said):
    assert with_templates(body, f"print(ask({seconds}))") == [said]


def test_the_cpu_time_of_a_copy_that_has_ended_is_passed_on_to_its_template(with_templates):
    script = """
    def seconds_of_the_ended():
        stats = [open(f"/proc/{pid}/stat").read().rpartition(")")[2].split() for pid in children()]
        return sum(int(ticks) for stat in stats for ticks in stat[13:15]) / os.sysconf("SC_CLK_TCK")

    ask()
    worker.stop()
    give_up_at = time.time() + 10
    while not seconds_of_the_ended() and time.time() < give_up_at:
        time.sleep(0.01)
    print(seconds_of_the_ended())
    """
    spins = "while time.process_time() < 0.3: pass"
    assert float(with_templates(spins, script)[0]) > 0.25
