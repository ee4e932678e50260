"""The source files that are written from TableGen's records, and checked in."""

from devtool import op_readers, pipeline_options
from devtool.shell import ROOT, say


def _stale_files() -> dict[str, str]:
    return {
        path: text
        for path, text in (op_readers.generate() | pipeline_options.generate()).items()
        if not (ROOT / path).exists() or (ROOT / path).read_text() != text
    }


def write() -> None:
    for path, text in _stale_files().items():
        (ROOT / path).parent.mkdir(exist_ok=True)
        (ROOT / path).write_text(text)
        say(f"wrote {path}")


def are_current() -> bool:
    stale = _stale_files()
    for path in stale:
        print(f"{path}: error: it is out of date; run `tools/dev generate`")
    return not stale
