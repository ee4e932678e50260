"""Downloads a model from the Hugging Face Hub, or finds it in the Hub's local cache."""

import glob
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from graft.errors import InputError
from graft.model.download_log import lines_for

# Some repositories hold their weights twice, for other libraries. A `*` also matches folders.
_OTHER_COPIES = ("*/*.safetensors", "*/*.bin", "*/*.py", "*/*.model", "consolidated*")
_LOG_IN = "run `hf auth login`, or set HF_TOKEN"


class PartlyCachedError(InputError):
    """The Hub is out of reach, and the cache's `folder` lacks some of the files."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


def download(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The folder that holds the files that match. Without a network, the cache answers."""
    return _download(name, revision, patterns, _OTHER_COPIES)


def download_files(name: str, revision: str | None, files: Sequence[Path]) -> Path:
    return _download(name, revision, [glob.escape(str(file)) for file in files], ())


def _download(
    name: str, revision: str | None, patterns: Sequence[str], ignored: Sequence[str]
) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=list(patterns),
            ignore_patterns=list(ignored),
            tqdm_class=None if sys.stderr.isatty() else lines_for(name),
        )
    except Exception as error:  # The HTTP library's errors share no base with the hub's.
        message = _explain(error, name, revision)
        if snapshot := getattr(error, "snapshot_path", None):
            raise PartlyCachedError(message, Path(snapshot)) from None
        raise InputError(message) from None
    return Path(str(folder))


def _explain(error: Exception, name: str, revision: str | None) -> str:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated: accept its terms at https://huggingface.co/{name}, then {_LOG_IN}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no branch, tag or commit {revision!r}"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"{name} is neither a folder nor a model that you can see on the Hugging Face Hub; "
            f"if it is private, {_LOG_IN}"
        )
    if not isinstance(error, errors.LocalEntryNotFoundError):
        return f"{name} is not a folder, and downloading it failed: {_first_line(error)}"

    model = name if revision is None else f"{name} at {revision}"
    if constants.HF_HUB_OFFLINE:
        obstacle = "HF_HUB_OFFLINE forbids downloads"
    else:
        obstacle = f"downloading it failed: {_first_line(error.__cause__ or error)}"
    # The library has the names only in its message.
    listed = re.search(r"are missing \((.+?)\)\. ", str(error))
    lacking = f"its {listed[1]}" if listed else "all or part of it"
    return (
        f"{model} is not a folder, the cache {constants.HF_HUB_CACHE} lacks {lacking}, "
        f"and {obstacle}"
    )


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
