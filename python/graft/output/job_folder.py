"""The folder that `--job-dir` names."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from graft.errors import InputError
from graft.output.inputs import Inputs
from graft.output.ownership import JOB
from graft.output.publishing import Publication, in_the_way, staging_in
from graft.output.room import check_room
from graft.toolchain import runtime

# Both are beside the job's file.
STOP_FILE = "stop"
CHECKPOINT_FILES = "files-for-checkpoints"

_FLAG = "--job-dir"


@contextmanager
def staged_job(
    job: Mapping[str, object], built_in: Path, folder: Path, inputs: Inputs
) -> Iterator[Publication]:
    """Stages `job` with its files from `built_in`, and publishes it if the block succeeds."""
    stop = folder / STOP_FILE
    # An empty one is a request to the last job.
    if stop.exists() and not (stop.is_file() and stop.stat().st_size == 0):
        raise in_the_way(stop, _FLAG)
    files = {key: it for key, it in job.items() if isinstance(it, Path) and it.parent == built_in}
    with staging_in(folder) as staging:
        size = sum(path.stat().st_size for path in files.values())
        check_room(folder, size, "the job", f"choose another {_FLAG}")
        try:
            for path in files.values():
                shutil.copyfile(path, staging / path.name)
            runtime.write_job({**job, **{key: folder / files[key].name for key in files}}, staging)
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        publication = Publication(folder, staging, inputs, JOB, _FLAG)
        yield publication
        publication.publish()
        stop.unlink(missing_ok=True)
