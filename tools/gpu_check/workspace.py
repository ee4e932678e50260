"""The folder in which the bundle is unpacked, and what the steps write is kept between calls."""

import hashlib
import shutil
import zipfile
from pathlib import Path

from devtool.shell import DevError

_STAMP = "bundle.sha256"


def open_workspace(archive: Path, folder: Path) -> None:
    """Starts afresh if the folder is that of another bundle."""
    if not zipfile.is_zipfile(archive):
        raise DevError(f"{archive} is not a bundle; `tools/dev gpu-check prepare` writes one")
    digest, stamp = hashlib.sha256(archive.read_bytes()).hexdigest(), folder / _STAMP
    if stamp.exists():
        if stamp.read_text() == digest:
            return
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise DevError(f"{folder} holds other files; --work needs a folder of its own")
    folder.mkdir(parents=True, exist_ok=True)
    # Claims the folder first, in case the unpacking is cut short.
    stamp.touch()
    with zipfile.ZipFile(archive) as content:
        content.extractall(folder)
    stamp.write_text(digest)
