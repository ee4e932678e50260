"""What `--resume-from-checkpoint` continues, and whether the options allow it.

The runtime picks and loads the checkpoint, and has the last word. Comparing options here as well
refuses a wrong one before the download and the export.
"""

import filecmp
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from graft.errors import InputError
from graft.model.folder import CONFIG
from graft.model.quantization import QUANTIZATION_OPTIONS, is_quantized
from graft.options import Options, Settings
from graft.options.mesh import Mesh
from graft.options.saved import SAVED_OPTIONS, read_saved_options, saved_labels_version
from graft.options.spec import OnResume
from graft.options.table import SPECS, flag_of
from graft.output.ownership import METRICS
from graft.output.results import holds_weights
from graft.runs import checkpoints
from graft.support.console import say, warn
from graft.support.files import read_json_object

AUTO = "auto"

# Saving a model again changes these.
_CONFIG_REMARKS = ("transformers_version", "_name_or_path")


@dataclass(frozen=True)
class Resume:
    """The default is a new run."""

    # The job's `resume`.
    source: str | None = None
    # Whether the run continues the one whose results are in its output folder.
    is_in_place: bool = False
    # The newest candidate that looks valid, and the options of the run that wrote it.
    checkpoint: Path | None = None
    saved: Options | None = None

    @staticmethod
    def of(options: Options) -> "Resume":
        wanted, output_dir = options.resume_from_checkpoint, options.output_dir
        if wanted is None or output_dir is None:
            return Resume()
        if wanted != AUTO:
            path = Path(wanted).expanduser().resolve()
            checkpoints.inspect(path)
            is_in_place = any(map(path.samefile, checkpoints.newest_first(output_dir)))
            return Resume(str(path), is_in_place, path, _saved_options(path, options))

        candidates = checkpoints.newest_first(output_dir)
        for path in candidates:
            with suppress(InputError):  # The runtime says why it skips this one.
                checkpoints.inspect(path)
                break
        else:
            return Resume(AUTO, is_in_place=bool(candidates))
        return Resume(AUTO, True, path, _saved_options(path, options))

    def check(self, options: Options) -> None:
        if self.source == AUTO and not self.is_in_place:
            say(f"{options.output_dir} has no checkpoint, so training starts afresh")
        self._refuse_changes(
            options, [it for it in _fixed_names(options) if it not in QUANTIZATION_OPTIONS]
        )
        for difference in self._differences(options, _names_that(OnResume.WARN)):
            warn(difference)

    def check_quantization(self, options: Options) -> None:
        """Comes later than `check`, since the model's config may decide it."""
        self._refuse_changes(
            options, [it for it in _fixed_names(options) if it in QUANTIZATION_OPTIONS]
        )

    def _refuse_changes(self, options: Options, names: list[str]) -> None:
        if refused := self._differences(options, names):
            raise InputError(f"cannot resume: {refused[0]}")

    def _differences(self, options: Options, names: list[str]) -> list[str]:
        return [
            f"{flag_of(name)} is {_text(getattr(options, name))}, but {self.checkpoint} "
            f"was trained with {_text(getattr(self.saved, name))}"
            for name in names
            if self.saved is not None and getattr(options, name) != getattr(self.saved, name)
        ]

    def check_length(self, options: Options, total_steps: int) -> None:
        """A forgotten --max-steps must not replace a finished run by its own beginning."""
        folder = options.output_dir
        if not self.is_in_place or options.overwrite_output_dir or folder is None:
            return
        if holds_weights(folder) and (folder / METRICS).exists():
            steps_done = (folder / METRICS).read_bytes().count(b"\n")
            if total_steps < steps_done:
                raise InputError(
                    f"{folder} holds the result of {steps_done} steps, and this run has only "
                    f"{total_steps}; choose another --output-dir, or pass --overwrite-output-dir"
                )

    def settings(self, options: Options) -> Settings:
        """What the run goes on with, so that its rows, its tokens and its defaults stay."""
        if (saved := self.saved) is None:
            return {}
        kept = [name for name in _names_that(OnResume.KEEP) if name not in options.given]
        kept.append("labels_version")
        # What the run added and trained by itself is not decided again.
        if options.trainable_token_indices is None:
            kept.append("trainable_token_indices")
        # Markers come after the tokens that were given.
        given = options.add_special_tokens
        if given == saved.add_special_tokens[: len(given)]:
            kept.append("add_special_tokens")
        # The plan takes these as given.
        mesh = _mesh_names_to_keep(options, saved)
        settings = {name: getattr(saved, name) for name in (*kept, *mesh)}
        return settings | {"given": options.given | mesh}

    def deletes_checkpoints(self, options: Options) -> bool:
        """A run that continues itself keeps its checkpoints, whatever the command line says."""
        return options.overwrite_output_dir and not (self.is_in_place or self.source == AUTO)

    def choices_for(self, options: Options) -> Options | None:
        """The options that settle what is on auto: on the same hardware, those of the last run."""
        if self.saved is None:
            return None
        is_same = (Mesh.of(self.saved), self.saved.device) == (Mesh.of(options), options.device)
        return self.saved if is_same else None

    @contextmanager
    def metrics_brought_to(self, output_dir: Path) -> Iterator[None]:
        """Copies those of another folder's run, for the runtime to cut back and continue."""
        if (
            self.is_in_place
            or not self.checkpoint
            or not (self.checkpoint.parent / METRICS).exists()
        ):
            yield
            return
        source, copy = self.checkpoint.parent / METRICS, output_dir / METRICS
        try:
            shutil.copyfile(source, copy)
            yield
        except BaseException:
            # An untouched copy would pass for a result, and get the next attempt refused.
            with suppress(OSError):
                if filecmp.cmp(source, copy, shallow=False):
                    copy.unlink()
            raise


NEW_RUN = Resume()


def fixed_settings(options: Options, model_dir: Path) -> dict[str, str]:
    """What gives the trained weights their meaning, but shows in no tensor."""
    config = read_json_object(model_dir / CONFIG)
    content = {key: value for key, value in config.items() if key not in _CONFIG_REMARKS}
    fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
    settings = {flag_of(name): _text(getattr(options, name)) for name in _fixed_names(options)}
    return settings | {f"fingerprint of the model's {CONFIG}": fingerprint}


def _names_that(rules: OnResume) -> list[str]:
    return [name for name, spec in SPECS.items() if spec.on_resume & rules]


def _fixed_names(options: Options) -> list[str]:
    rules = OnResume.REFUSE
    if is_quantized(options):
        rules |= OnResume.REFUSE_IF_QUANTIZED
    # A change of --full-finetune is the cause of any change in the adapter's options.
    return sorted(_names_that(rules), key=lambda name: name != "full_finetune")


def _mesh_names_to_keep(options: Options, saved: Options) -> set[str]:
    """As many `--devices` as before get their mesh again, and on the same budget its ZeRO."""
    axes = {"tp", "cp", "pp", "dp", "ep"}
    if Mesh.of(saved).ranks != options.devices or axes & options.given:
        return set()
    if saved.dp > 1 and saved.dp % (options.dp_shard_size or 1) != 0:
        return set()
    if (options.dp_shard_size or saved.ep) % saved.ep != 0:
        return set()
    if "zero" in options.given or options.max_memory != saved.max_memory:
        return axes
    return axes | {"zero"}


def _saved_options(checkpoint: Path, options: Options) -> Options | None:
    path = checkpoint / "files" / SAVED_OPTIONS
    if not path.exists():  # A job that was written by hand need not save any.
        return None
    saved = read_saved_options(path, (name for name, spec in SPECS.items() if spec.on_resume))
    # Runs of the first release trained no tokens.
    saved["trainable_token_indices"] = saved["trainable_token_indices"] or ""
    version = saved_labels_version(path)
    if version == 1:
        # Such a run saved no date. It wrote this file after it had rendered its rows.
        saved["template_date"] = saved["template_date"] or _day_of(path)
    return Options(options.model, labels_version=version, **saved)


def _day_of(path: Path) -> str:
    return date.fromtimestamp(path.stat().st_mtime).isoformat()


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(value) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower() or "none"
