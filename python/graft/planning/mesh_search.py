"""Chooses the mesh for `--devices`. Estimates give the order, and compiling says what fits."""

from dataclasses import dataclass, replace

from graft.options import Options
from graft.options.mesh import describe_mesh
from graft.planning.meshes import Meshes
from graft.planning.probes import Prober
from graft.planning.search import Search
from graft.support.console import format_bytes, format_table

_MOST_COMPILED = 12
_MOST_SHOWN = 5


@dataclass(frozen=True)
class RankedMesh:
    tp: int
    pp: int
    dp: int
    zero: int
    dp_shard_size: int | None
    # By the cost model. If it was compiled, with the settings that fit.
    step_seconds: float
    # None unless it was compiled.
    peak_memory_bytes: int | None = None

    @staticmethod
    def of(mesh: Options, seconds: float, peak: int | None = None) -> "RankedMesh":
        return RankedMesh(mesh.tp, mesh.pp, mesh.dp, mesh.zero, mesh.dp_shard_size, seconds, peak)

    def applied_to(self, options: Options) -> Options:
        options = replace(options, tp=self.tp, pp=self.pp, dp=self.dp)
        return replace(options, zero=self.zero, dp_shard_size=self.dp_shard_size)


def rank_meshes(prober: Prober, options: Options, budget: int | None) -> list[RankedMesh]:
    """The best few, without those that are known not to fit. The first is the one to take."""
    meshes = Meshes(prober, options)
    fitting: list[RankedMesh] = []
    untried: list[RankedMesh] = []
    compiled = 0
    for mesh in meshes.fastest_first():
        if budget is not None and meshes.least_bytes(mesh) > budget:
            continue
        seconds = meshes.seconds(mesh)
        if compiled == _MOST_COMPILED or any(it.step_seconds <= seconds for it in fitting):
            untried.append(RankedMesh.of(mesh, seconds))
            continue
        compiled += 1
        search = Search(prober, mesh, budget)
        if probe := search.best(may_offload=False):
            seconds *= search.slowdown_of(probe)
            fitting.append(RankedMesh.of(mesh, seconds, probe.needs.peak_memory_bytes))
    if not fitting:
        smallest = _smallest(prober, meshes)
        return [RankedMesh.of(smallest, meshes.seconds(smallest))]
    first, *others = sorted(fitting, key=lambda it: it.step_seconds)
    return [first, *sorted(others + untried, key=lambda it: it.step_seconds)][:_MOST_SHOWN]


def _smallest(prober: Prober, meshes: Meshes) -> Options:
    """Each axis brings buffers that only compiling shows, so each set of axes gets a candidate."""
    by_axes: dict[tuple[bool, ...], Options] = {}
    for mesh in sorted(meshes.fastest_first(), key=meshes.least_bytes):
        by_axes.setdefault((mesh.tp > 1, mesh.pp > 1, mesh.dp > 1), mesh)
    return min(
        by_axes.values(),
        key=lambda mesh: Search(prober, mesh, None).most_offloaded.needs.peak_memory_bytes,
    )


def describe_ranking(meshes: list[RankedMesh]) -> str:
    rows = [["Meshes, by estimate", "step time", "peak memory"]]
    for mesh in meshes:
        time = f"{mesh.step_seconds / (meshes[0].step_seconds or 1):.2f}x"
        peak = format_bytes(mesh.peak_memory_bytes) if mesh.peak_memory_bytes else ""
        rows.append([f"  {describe_mesh(mesh.applied_to(Options()))}", time, peak])
    return format_table(rows)
