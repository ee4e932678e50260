"""Rates the meshes for `--devices` without compiling them, by scaling the needs of one device."""

import math
from collections.abc import Iterator
from dataclasses import replace

from graft.errors import InputError
from graft.options import Options
from graft.options.mesh import Mesh, zero_shards
from graft.planning.cost import step_seconds
from graft.planning.needs import Flops, RankNeeds, Shape, Traffic, Work
from graft.planning.probes import Prober
from graft.planning.settings import Choices

_ELEMENT_BYTES = {"float32": 4, "bfloat16": 2}
# A block gathers and scatters its tokens around attention and around the feed-forward part.
_COLLECTIVES_A_PASS = 4
# The lowest ZeRO level that shards each part.
_SHARDED_FROM = {"optimizer_state": 1, "gradients": 2, "adapters": 3, "weights": 3}


class Meshes:
    """A mesh is the options that ask for it."""

    def __init__(self, prober: Prober, options: Options) -> None:
        self._task, self._options = prober.task, options
        alone = replace(options, tp=1, pp=1, dp=1, pp_chunks=1)
        self._alone = prober(Choices(prober.task, alone).fastest.applied_to(alone)).needs.largest

    def fastest_first(self) -> list[Options]:
        shape = self._alone.shape
        if meshes := sorted(_possible_meshes(self._options, shape), key=self.seconds):
            return meshes
        raise InputError(
            f"no mesh of --devices {self._options.devices} goes with the axes that are set: --tp "
            f"can be at most {shape.heads}, and --pp times --pp-chunks at most {shape.blocks}"
        )

    def seconds(self, mesh: Options) -> float:
        """Of a step with the fastest settings."""
        options = Choices(self._task, mesh).fastest.applied_to(mesh)
        work = _scale_work(self._alone, options)
        return step_seconds(options, [work], self._task.mean_row(options))

    def least_bytes(self, mesh: Options) -> float:
        """An even share of the weights and their state. No rank gets by on less."""
        memory = self._alone.memory
        return memory["libraries"] + sum(
            memory[part] / (mesh.tp * mesh.pp * (zero_shards(mesh) if mesh.zero >= level else 1))
            for part, level in _SHARDED_FROM.items()
        )


def _possible_meshes(options: Options, shape: Shape) -> Iterator[Options]:
    """The simplest first, since they win ties."""
    assert options.devices is not None
    for pp in range(1, max(shape.blocks // options.pp_chunks, 1) + 1):
        for tp in range(1, max(shape.heads, 1) + 1):
            dp, rest = divmod(options.devices, tp * pp)
            sizes = {"tp": tp, "pp": pp, "dp": dp}
            if rest or any(getattr(options, it) != sizes[it] for it in options.given & set(sizes)):
                continue
            if dp > 1 and dp % (options.dp_shard_size or 1) != 0:
                continue
            for zero in [options.zero] if "zero" in options.given or dp == 1 else range(4):
                yield replace(options, tp=tp, pp=pp, dp=dp, zero=zero)


def _largest_share(pieces: int, ranks: int) -> float:
    return math.ceil(pieces / ranks) / pieces if pieces else 1


def _scale_work(needs: RankNeeds, options: Options) -> Work:
    flops, shape, mesh = needs.work.flops, needs.shape, Mesh.of(options)
    share = _largest_share(shape.heads, mesh.tp) * _largest_share(shape.blocks, mesh.pp)
    # Stages take fewer blocks to make up for the head, which no stage can share.
    loss = flops.loss * share
    loss += max(flops.loss / mesh.tp - flops.total * share, 0)

    token_bytes = shape.width * _ELEMENT_BYTES[options.dtype]
    passes = 1 + (flops.backward > 0) + (options.recompute_share or 0)
    blocks = shape.blocks * _largest_share(shape.blocks, mesh.pp)
    around_blocks = _COLLECTIVES_A_PASS * passes * blocks * token_bytes * (1 - 1 / mesh.tp)
    between_stages = 2 * mesh.chunks * token_bytes / mesh.tp if mesh.pp > 1 else 0

    shards = zero_shards(options) if options.zero else 1
    gradients = needs.memory["gradients"] * share * (1 - 1 / shards)
    weights = (needs.memory["weights"] + needs.memory["adapters"]) * share * (1 - 1 / shards)
    among_shards = {
        2: Traffic(per_micro_batch=gradients, per_step=gradients),
        3: Traffic(per_micro_batch=gradients + 2 * weights),
    }.get(options.zero, Traffic(per_step=2 * gradients))
    among_replicas = 2 * needs.memory["gradients"] * share / shards * (1 - shards / mesh.dp)
    return Work(
        Flops(flops.forward * share, flops.backward * share, loss),
        {
            "tp": Traffic(around_blocks),
            "pp": Traffic(between_stages),
            "dp_shard": among_shards,
            "dp_replica": Traffic(per_step=among_replicas),
        },
    )
