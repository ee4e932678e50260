"""The model, the data and where results go."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from graft.options import kinds
from graft.options.spec import CONVERTING, ON_A_MODEL, READING, RUNNING, TRAINING, Spec


# Not keyword-only, so that `Options(model)` works.
@dataclass(frozen=True)
class FileOptions:
    GROUP: ClassVar[str] = "files"

    model: Annotated[
        str,
        Spec(
            kinds.MODEL,
            "A Hugging Face name or folder, a .pt2, or a graph NAME.mlir beside NAME.safetensors; "
            "with an adapter, by default its base.",
            ON_A_MODEL,
        ),
    ] = ""
    revision: Annotated[
        str | None, Spec(kinds.text("NAME"), "The model's branch, tag or commit.", ON_A_MODEL)
    ] = None
    trust_remote_code: Annotated[
        bool, Spec(kinds.FLAG, "Run the Python code that comes with the model.", ON_A_MODEL)
    ] = False
    data: Annotated[
        tuple[str, ...],
        Spec(
            kinds.SOURCES,
            "Rows: JSON Lines, JSON, CSV, TSV, Parquet or text files, or a Hugging Face data set.",
            READING,
        ),
    ] = ()
    output_dir: Annotated[
        Path | None, Spec(kinds.DIR, "Where the results go.", (*TRAINING, *CONVERTING))
    ] = None
    output: Annotated[
        Path | None,
        Spec(kinds.FILE, "Write here instead of to standard output.", ("export", "compile")),
    ] = None
    job_dir: Annotated[
        Path | None,
        Spec(
            kinds.DIR,
            "Write the program, the rows and a job here, for your own mpirun or srun. Needs --data "
            "and --output-dir.",
            ("compile",),
        ),
    ] = None
    adapter: Annotated[
        Path | None, Spec(kinds.DIR, "A PEFT LoRA adapter, or a checkpoint.", ("eval", "merge"))
    ] = None
    allow_other_base: Annotated[
        bool,
        Spec(kinds.FLAG, "Accept a base that the adapter was not trained on.", (*RUNNING, "merge")),
    ] = False
    json: Annotated[
        bool, Spec(kinds.FLAG, "Print the result as JSON.", ("eval", "plan", "data", *CONVERTING))
    ] = False
    max_shard_size: Annotated[
        int, Spec(kinds.SIZE, "The most in one file of weights, as in 5GB.", CONVERTING)
    ] = 5 * 10**9
