"""Runs recipes with Graft and with the oracle."""

import json
from dataclasses import replace
from functools import cache

import checkpoint_jobs
import graft_runs
import oracle
import tiny_models
from graft.model.export_cache import cached_graph, export_graph
from matching import BFLOAT16_STEPS, assert_matches, bfloat16_limits


class Lab:
    """Makes each model, adapter and run once, for all tests. Copy a folder before changing it."""

    def __init__(self, new_folder):
        self._new_folder = new_folder
        for name in ("model_dir", "adapter_dir", "graft", "oracle", "job", "_saved_run"):
            setattr(self, name, cache(getattr(self, name)))

    def model_dir(self, model):
        folder = self._new_folder("model")
        tiny_models.write_model(model, folder)
        # With PyTorch already imported, this is far quicker than the command's own worker.
        if not cached_graph(folder):
            export_graph(folder)
        return folder

    def adapter_dir(self, model, targets, fields="{}"):
        if targets is None:
            return None
        folder = self._new_folder("adapter")
        tiny_models.write_adapter(self.model_dir(model), targets, folder, **json.loads(fields))
        return folder

    def adapter_of(self, recipe):
        return self.adapter_dir(recipe.model, recipe.targets, recipe.adapter_fields)

    def graft_again(self, recipe, *, model_dir=None, adapter_dir=None, records=None):
        """A fresh run, in which the arguments stand in for the recipe's own files."""
        return graft_runs.train(
            recipe,
            model_dir or self.model_dir(recipe.model),
            adapter_dir or self.adapter_of(recipe),
            self._new_folder("run"),
            records,
        )

    def graft(self, recipe):
        return self.graft_again(recipe)

    def job(self, recipe):
        model_dir = self.model_dir(recipe.model)
        adapter_dir = self.adapter_of(recipe)
        return checkpoint_jobs.Job(recipe, model_dir, adapter_dir, self._new_folder("job"))

    def saved_run(self, recipe, parallel=True):
        """An uninterrupted run, with a checkpoint every two steps."""
        return self._saved_run(recipe, parallel)

    def _saved_run(self, recipe, parallel):
        job = self.job(recipe)
        return job.run(self._new_folder("run"), save_steps=2, parallel=parallel).succeeded()

    def network(self, recipe):
        packed_weights = {} if recipe.quant == "none" else self.graft(recipe).packed_weights
        adapter_dir = self.adapter_of(recipe)
        return oracle.load(recipe, self.model_dir(recipe.model), adapter_dir, packed_weights)

    def oracle(self, recipe):
        return oracle.train(recipe, self.network(recipe))

    def assert_matches_oracle(self, recipe):
        if recipe.dtype == "bfloat16":
            recipe = recipe.without_repeats(BFLOAT16_STEPS)
        simplest = recipe.simplest_equivalent()
        reference = self.oracle(replace(simplest, dtype="float32"))
        if recipe.dtype == "float32":
            assert_matches(self.graft(recipe), reference)
        else:
            limits = bfloat16_limits(self.oracle(simplest), reference)
            assert_matches(self.graft(recipe), reference, limits)
