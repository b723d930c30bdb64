"""Choosing the cases of `run` and `compare`: variants of the models of `--like`, or those of a seed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from padfuzz import intake, like
from padfuzz.campaign.report import Report
from padfuzz.campaign.sources import Drawn, Source
from padfuzz.campaign.variants import DrawnNearCorpus, Like, LikeModel
from padfuzz.errors import InputError, InputsNeeded
from padfuzz.intake import files
from padfuzz.model.opsets import NEWEST
from padfuzz.store.entry import Entry
from padfuzz.store.layout import FINDING_FILE

NOT_USED = "Not used for --like:"
"""How the notice of an unusable model begins. A merged report keeps these."""

# Of a model that is saved in several forms, the one with the earliest suffix is taken.
_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".zip")
_MOST_REASONS = 3  # An error says why so many of a folder's models are of no use.


class LikePaths(NamedTuple):
    """What the user gave to `--like`."""

    paths: Sequence[Path] = ()
    run_script: bool = False
    """Whether a path that names a Python script may be run."""
    is_a_setting: bool = False
    """Whether the paths come from the settings file, where the user may not think to look."""


NO_LIKES = LikePaths()
"""For a campaign without `--like`."""


def _visible(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without what is hidden or was left by macOS or Python."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error


def models_in(folder: Path) -> list[Path]:
    """The paths that `repro` would read as the models in a folder, at any depth.

    A folder whose only model is one file stands for that file, since it may hold the inputs too. Scripts are
    never among the paths, and links to folders are not followed.
    """
    contents = _visible(folder)
    forms = [path for path in contents if path.suffix.lower() in _SUFFIXES and not path.is_dir()]
    by_stem: dict[str, Path] = {}
    for path in sorted(forms, key=lambda path: _SUFFIXES.index(path.suffix.lower())):
        by_stem.setdefault(path.stem, path)
    own = sorted(by_stem.values())
    below = []
    if not (folder / FINDING_FILE).exists():  # A corpus entry is one model, whatever is filed under it.
        subfolders = [path for path in contents if path.is_dir() and not path.is_symlink()]
        below = [model for subfolder in subfolders for model in models_in(subfolder)]
    if len(own) == 1 and own[0].suffix.lower() != ".zip" and not below:
        return [folder]
    return own + below


def _read(path: Path, drawn: Drawn, *, run_script: bool) -> LikeModel:
    """Reads one model and cuts it into blocks. Raises an InputError that names it."""
    try:
        submission = intake.load(path, run_script=run_script)
        return LikeModel.of(str(path), like.blocks_of(submission.as_written, submission.input_sets[0]), drawn)
    except InputsNeeded as error:
        raise InputError(
            f"{path}: {error.problem} Give --like a folder that holds the model and its inputs, "
            "as NAME.npy files."
        ) from error
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def _read_all(path: Path, drawn: Drawn, notices: list[str], *, run_script: bool) -> list[LikeModel]:
    """Reads what one `--like` names. Of many models, those that cannot be used only get a notice."""
    if not path.is_dir():
        # A script in a zip file is only found there, as it is in a folder.
        return [_read(path, drawn, run_script=run_script and path.suffix.lower() == ".py")]
    found = models_in(path)
    if not found:
        if scripts := [script for script in _visible(path) if script.suffix.lower() == ".py"]:
            raise InputError(
                f"{path} has no model, and --like runs no script that it finds in a folder. "
                f"If you trust it, give --like {scripts[0]} --run-script."
            )
        return [_read(path, drawn, run_script=False)]
    if len(found) == 1 and found[0].is_dir():  # Its inputs may lie anywhere in the folder that was given.
        return [_read(path, drawn, run_script=False)]
    models = []
    reasons = []
    for model_path in found:
        try:
            files.contained(path, model_path)
            models.append(_read(model_path, drawn, run_script=False))
        except InputError as error:
            reasons.append(str(error))
    if not models:
        shown = " ".join(reasons[:_MOST_REASONS])
        raise InputError(f"No model in {path} can be used. {shown}")
    notices += [f"{NOT_USED} {reason}" for reason in reasons]
    return models


def source_for(
    report: Report, drawn: Drawn, likes: LikePaths, entries: Sequence[Entry], targets: Collection[str]
) -> Source:
    """Returns the source of a campaign's cases, and records in the report what those are.

    `entries` are those of the corpus, and `targets` the names of the campaign's targets. Raises InputError
    for a bad op, opset, pattern or model.
    """
    report.seed = drawn.seed
    report.ops = sorted(drawn.ops)
    report.opsets = list(drawn.opsets)
    report.patterns = list(drawn.patterns)
    report.like = [str(path) for path in dict.fromkeys(likes.paths)]
    # A case is drawn so that an error is raised now, and not in a job. A user's model may have any op.
    limits = drawn._replace(ops=()) if likes.paths and not drawn.patterns else drawn
    limits.plan(0, NEWEST)
    if not likes.paths:
        return DrawnNearCorpus.of(drawn, entries, targets)
    models: dict[str, LikeModel] = {}
    for path in dict.fromkeys(likes.paths):
        try:
            found = _read_all(path, drawn, report.notices, run_script=likes.run_script)
        except InputError as error:
            if not likes.is_a_setting:
                raise
            raise InputError(
                f"{error} This path is from the setting `like`, which --no-like turns off."
            ) from error
        models |= {model.name: model for model in found}
    report.like_blocks = {name: len(model.blocks) for name, model in models.items()}
    return Like(drawn, tuple(models.values()))
