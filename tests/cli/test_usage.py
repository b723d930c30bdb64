"""Options, the settings file, and the errors for bad usage."""

import subprocess
import sys

import pytest

from padfuzz import config
from padfuzz.cli.options import Duration
from padfuzz.errors import InputError
from padfuzz.targets.registry import DEFAULT, NAMES


def test_help_imports_nothing_heavy():
    log = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "padfuzz", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}
    assert "sweep" in log.stdout and "click" in imported and not imported & {"onnx", "numpy", "hypothesis"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("run --target onnxruntme", "Did you mean 'onnxruntime'"),
        ("run --time soon", "'soon' is not a duration"),
        ("run --time 1s --cases 5", "not both"),
        ("run --shard 0/4", "'0/4' is not a shard"),
        ("run --op Maxpool", "Did you mean 'MaxPool'"),
        ("run --opset 99", "Opset 99"),
        ("run --corpus file/below", "file/below"),
        ("run --reports file", "file"),
        ("show 1234 --corpus .", "'1234'"),
        ("replay --corpus nowhere", "no corpus folder nowhere"),
        ("merge .", "no reports/report.json"),
        ("repro nothing.onnx", "nothing.onnx"),
        ("targets install burn", "no published release"),
    ],
)
def test_bad_usage_is_named_in_text_and_in_json(command, tmp_path, line, said):
    (tmp_path / "file").touch()
    result = command(f"{line} --json")
    assert result.status == 2 and said in result.err and said in result.json["error"]


@pytest.mark.parametrize(
    ("text", "seconds"), [("30", 30), ("30s", 30), ("1.5m", 90), ("1h30m", 5400), ("5 MIN", 300)]
)
def test_durations(text, seconds):
    assert Duration().convert(text, None, None) == seconds


def test_a_missing_target_is_never_a_pass(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path / "cache"))
    result = command("run --target tvm --cases 5")
    assert result.status == 3 and "padfuzz targets install tvm" in result.err
    rows = {row["name"]: row for row in command("targets --json").json["targets"]}
    assert list(rows) == list(NAMES) and all(rows[name]["version"] for name in DEFAULT)
    assert (rows["tvm"]["status"], rows["tvm"]["install"]) == ("missing", "padfuzz targets install tvm")


def test_settings_apply_and_options_override_them(command, tmp_path):
    text = '[tool.padfuzz]\ntargets = ["onnxruntime"]\ncases = 7\nseed = 3\nopsets = [13]\nreports = "été"\n'
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    report = command("run --json --seed 4").json
    assert (report["cases"], report["seed"], len(report["targets"])) == (7, 4, 1)
    assert (tmp_path / "été/report.json").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('target = ["tvm"]', "Did you mean 'targets'"),
        ('jobs = "two"', "jobs is 'two', but must be a whole number"),
        ("time = 60s", "Cannot read the settings"),
        ("time = 60\ncases = 5", "not both"),
        ("[tool.padfuz]\njobs = 1", "'tool'"),
    ],
)
def test_a_typo_in_the_settings_is_named(tmp_path, text, said):
    (tmp_path / "padfuzz.toml").write_text(text)
    with pytest.raises(InputError, match=said):
        config.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "said"), [(b'reports = ""', "it is empty"), ("seed = 1".encode("utf-16"), "Save it as UTF-8")]
)
def test_settings_that_cannot_be_meant(command, tmp_path, content, said):
    (tmp_path / "padfuzz.toml").write_bytes(content)
    result = command("run --cases 1")
    assert result.status == 2 and said in result.err


def test_a_folder_in_the_settings_may_be_in_the_home_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "padfuzz.toml").write_text('corpus = "~/findings"')
    command("run --target onnxruntime --cases 5 --seed 1 --jobs 1")
    assert (tmp_path / "home/findings").is_dir() and not (tmp_path / "~").exists()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_that_cannot_be_written_is_status_3(tmp_path, options):
    line = [sys.executable, "-m", "padfuzz", "run", "--target=onnxruntime", "--cases=5", "--jobs=1", *options]
    with open("/dev/full", "w") as full:
        done = subprocess.run(line, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3 and "No space left" in done.stderr and "Traceback" not in done.stderr
