"""Step 5: the job that `graft-run` is given. docs/reference/graft-run.md has its keys."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from graft.adapter.tensors import ADAPTER_WEIGHTS, weights_file
from graft.adapter.towers import selection_fields, tower_keys
from graft.model.weights import MODEL_WEIGHTS, StoredTensor, tensors_in
from graft.options import Options
from graft.options.mesh import ranks_of
from graft.options.schedule import total_steps
from graft.options.table import SPECS
from graft.output.job_folder import CHECKPOINT_FILES, STOP_FILE
from graft.output.ownership import METRICS, TRACE
from graft.runs import kept_embeddings
from graft.runs.resume import Resume, fixed_settings
from graft.runs.steps.data import Data
from graft.runs.steps.model import Model
from graft.runs.steps.options import Request
from graft.runs.steps.plan import Compiled
from graft.support.files import cache_dir
from graft.toolchain.compiler import Program

# None leaves a key to the runtime's default.
Keys = dict[str, object]


@dataclass(frozen=True)
class Job:
    """A program with its inputs, in a temporary folder."""

    # As they are saved: nothing is left on auto, and the adapter is named as the user named it.
    options: Options
    resume: Resume
    folder: Path
    program: Program
    model_dir: Path
    adapter_weights: Path | None
    # By their keys.
    rows_files: Mapping[str, Path]
    row_count: int
    # The model's and the adapter's tensors for the towers, by their keys.
    passed_on: Mapping[str, StoredTensor]
    # Fields of the adapter's config that keep PEFT off the towers.
    selection_fields: Mapping[str, object]

    @property
    def steps(self) -> int:
        return total_steps(self.options, self.row_count)

    @property
    def weights_name(self) -> str:
        return MODEL_WEIGHTS if self.options.full_finetune else ADAPTER_WEIGHTS

    @property
    def untrained_bytes(self) -> int:
        """Of the towers' tensors that the result and each checkpoint repeat."""
        return sum(
            tensor.size
            for tensor in self.passed_on.values()
            if self.options.full_finetune or tensor.path == self.adapter_weights
        )

    def evaluation_keys(self) -> Keys:
        return self._keys("eval")

    def training_keys(self, output_dir: Path, weights_dir: Path, checkpoints: Keys) -> Keys:
        return self._keys("train") | {
            "metrics": output_dir / METRICS,
            "profile": output_dir / TRACE if self.options.profile else None,
            "output": weights_dir / self.weights_name,
            "max_steps": self.steps,
            "checkpoints": checkpoints,
        }

    def checkpoint_keys(self, output_dir: Path, job_dir: Path, *, is_timed: bool) -> Keys:
        options = self.options
        embedding = kept_embeddings.checkpoint_setting(
            self.program, self.model_dir, self.adapter_weights
        )
        keys = _declared_keys(options, "train", within="checkpoints") | {
            "folder": output_dir.absolute(),
            "save_seconds": 60 * options.save_minutes if is_timed else 0,
            "files": job_dir.absolute() / CHECKPOINT_FILES,
            "resume": self.resume.source,
            "overwrite": self.resume.deletes_checkpoints(options),
            "stop_file": job_dir.absolute() / STOP_FILE,
            "settings": fixed_settings(options, self.model_dir) | embedding,
        }
        return {key: value for key, value in keys.items() if value is not None}

    def _keys(self, command: str) -> Keys:
        options = self.options
        keys: Keys = {
            "program": self.program.path,
            "model": self.model_dir,
            "adapter": self.adapter_weights,
            "passed_on": list(self.passed_on) or None,
            "offload_folder": cache_dir() if options.offload != "none" else None,
            **self.rows_files,
            **_declared_keys(options, command),
        }
        # A job leaves out what means nothing on its hardware.
        if ranks_of(options) == 1:
            keys["timeout_seconds"] = None
        if options.pp == 1:
            keys["overlap"] = None
        if options.device != "cuda":
            keys["cuda_graphs"] = None
        return keys


def make_job(request: Request, model: Model, data: Data, plan: Compiled, folder: Path) -> Job:
    """Puts into `folder` the inputs that a later job, or another machine, would not find."""
    given = request.given
    weights = weights_file(request.adapter_dir) if request.adapter_dir else None
    if weights and weights.parent != (given.adapter or given.init_adapter):
        weights = Path(shutil.copy(weights, folder))

    rows_files = {}
    keys = ("train_rows", "eval_rows") if request.train else ("eval_rows",)
    for key, stored in zip(keys, data.rows, strict=False):
        rows_files[key] = folder / f"{key}.safetensors"
        # Other machines may not see this one's cache.
        if request.runs_elsewhere:
            shutil.copyfile(stored.path, rows_files[key])
        else:
            rows_files[key].symlink_to(stored.path)

    towers, origin = model.graph.towers, request.adapter_dir
    passed_on = {key: model.tensors[key] for key in model.tower_keys}
    if weights and (own := set(tower_keys(origin, towers))):
        passed_on |= {key: it for key, it in tensors_in(weights).items() if key in own}

    options = replace(plan.options, adapter=given.adapter, init_adapter=given.init_adapter)
    return Job(
        options,
        request.resume,
        folder,
        plan.program,
        model.folder,
        weights,
        rows_files,
        data.row_count,
        passed_on,
        selection_fields(options, plan.program, towers, origin),
    )


def _declared_keys(options: Options, command: str, within: str = "") -> Keys:
    """Those that the table gives the command's options, in the job itself or in an object of it."""
    keys = {}
    for name, spec in SPECS.items():
        if spec.job and command in spec.commands:
            owner, _, key = spec.job.rpartition(".")
            if owner == within:
                keys[key] = getattr(options, name)
    return keys
