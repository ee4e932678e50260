"""Follows a recipe with Graft, and gathers what the run left behind."""

import json
from dataclasses import asdict
from unittest import mock

from graft.adapter.tensors import ADAPTER_WEIGHTS
from graft.cli import main
from graft.model.conversion import weights_beside
from graft.model.weights import MODEL_WEIGHTS
from graft.toolchain import runtime
from matching import trace_of_run
from safetensors.torch import load_file


class FailedRunError(AssertionError):
    def __init__(self, status):
        super().__init__(f"graft train ended with the status {status}")
        self.status = status


def train(recipe, model_dir, adapter_dir, folder, records=None, initial=None):
    """Runs `graft train`. `records` stand in the data file for the recipe's rows.

    `initial` are the weights of a model that has no safetensors file.
    """
    data, run_file, output = folder / "rows.jsonl", folder / "run.json", folder / "output"
    lines = records or map(asdict, recipe.rows)
    data.write_text("".join(json.dumps(line) + "\n" for line in lines))
    paths = {"model": model_dir, "data": data, "init_adapter": adapter_dir, "output_dir": output}
    settings = {key: str(path) for key, path in paths.items() if path} | recipe.options()
    run_file.write_text(json.dumps(settings))

    # The command has no option for a dump.
    run_job, parameters = runtime.run_job, {}

    def run_with_dump(job, *arguments):
        program = json.loads(job["program"].read_text())
        for rank in program.get("ranks", [program]):
            parameters.update({parameter["name"]: parameter for parameter in rank["parameters"]})
        run_job(job | {"dump": folder / "dump.safetensors"}, *arguments)

    with mock.patch.object(runtime, "run_job", run_with_dump):
        if status := main(["train", str(run_file)]):
            raise FailedRunError(status)
    start, name = (adapter_dir, ADAPTER_WEIGHTS) if adapter_dir else (model_dir, MODEL_WEIGHTS)
    initial = initial or load_file(start / name if start.is_dir() else weights_beside(start))
    final = load_file(output / name)
    dump = load_file(folder / "dump.safetensors")
    return trace_of_run(parameters.values(), initial, final, dump, read_metrics(output))


def read_metrics(output):
    return [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
