"""Settles the mesh and the settings of a run."""

from dataclasses import dataclass

from graft.errors import InputError
from graft.options import Options
from graft.planning.budget import Budget
from graft.planning.cost import Step
from graft.planning.length import longest_fitting_length
from graft.planning.mesh_search import RankedMesh, rank_meshes
from graft.planning.probes import Probe, Prober
from graft.planning.refusal import explain_refusal
from graft.planning.search import Search
from graft.support.console import format_bytes, say, warn


@dataclass(frozen=True)
class Choice:
    probe: Probe
    step: Step
    budget: Budget | None
    # With `--devices`, the best few, from the one that was taken.
    meshes: list[RankedMesh]


def choose(prober: Prober, options: Options, budget: Budget | None, *, must_fit: bool) -> Choice:
    """If nothing fits and nothing has to, the choice is the fastest."""
    limit = budget.bytes if budget else None
    meshes = rank_meshes(prober, options, limit) if options.devices else []
    options = meshes[0].applied_to(options) if meshes else options
    search = Search(prober, options, limit)
    probe = search.fastest
    if budget and not probe.fits(limit):
        needed = format_bytes(probe.needs.peak_memory_bytes)
        say(f"The fastest settings need {needed}, more than {budget}; searching for others")
        if fitting := search.best():
            probe = fitting
        else:
            leanest = search.leanest
            length = longest_fitting_length(prober, options, leanest.options.offload, budget.bytes)
            refusal = explain_refusal(prober.task, leanest, budget, length)
            if must_fit:
                raise InputError(refusal)
            warn(refusal)
    step = Step.of(probe.options, prober.task.mean_row(probe.options))
    return Choice(probe, step, budget, meshes)
