"""The shape of a mesh, and the options that ask for it."""

import math
from dataclasses import dataclass

from graft.options import Options
from graft.support.console import count, warn


@dataclass(frozen=True)
class Mesh:
    tp: int = 1
    cp: int = 1
    pp: int = 1
    dp: int = 1
    # The virtual stages in each stage. More than one interleaves the pipeline.
    chunks: int = 1

    @staticmethod
    def of(options: Options) -> "Mesh":
        chunks = options.pp_chunks if options.pp > 1 else 1
        return Mesh(options.tp, options.cp, options.pp, options.dp, chunks)

    @property
    def ranks(self) -> int:
        return self.tp * self.cp * self.pp * self.dp

    def __str__(self) -> str:
        """The options that ask for this mesh."""
        sizes = {
            "--tp": self.tp,
            "--cp": self.cp,
            "--pp": self.pp,
            "--pp-chunks": self.chunks,
            "--dp": self.dp,
        }
        return " ".join(f"{flag} {size}" for flag, size in sizes.items() if size > 1) or "--tp 1"


def ranks_of(options: Options) -> int:
    """Known even before a mesh is chosen for `--devices`."""
    return options.devices or Mesh.of(options).ranks


def zero_shards(options: Options) -> int:
    """The data-parallel ranks that share out one copy of what ZeRO shards."""
    return math.gcd(options.dp, options.dp_shard_size or options.dp)


def program_capacity(options: Options) -> int | None:
    """The tokens of one micro-batch. Under dual-batch overlap, two share the option's."""
    tokens = options.micro_batch_tokens
    return tokens // 2 if tokens and options.dual_batch and options.tp > 1 else tokens


def describe_mesh(options: Options) -> str:
    words = [str(Mesh.of(options))]
    if options.ep > 1:
        words.append(f"--ep {options.ep}")
    if options.zero:
        words.append(f"--zero {options.zero}")
    if zero_shards(options) < options.dp:
        words.append(f"--dp-shard-size {zero_shards(options)}")
    return " ".join(words)


def describe_ranks(options: Options) -> str:
    ranks = Mesh.of(options).ranks
    return count(ranks, "rank") + (f" ({describe_mesh(options)})" if ranks > 1 else "")


def warn_of_idle_settings(options: Options, *, train: bool) -> None:
    """They are no errors, so that one run file serves meshes of every size."""
    if options.dp * options.cp == 1 and (options.zero > 0 or options.zero_pattern):
        warn("ZeRO shards over the data-parallel ranks, so it does nothing without --dp")
    if options.dp_shard_size and options.zero == 0 and not options.zero_pattern:
        warn("--dp-shard-size does nothing without --zero")
    elif options.dp > 1 and options.cp == 1 and options.dp_shard_size == 1:
        warn("with --dp-shard-size 1, every rank holds a whole copy, so ZeRO does nothing")
    if options.tp == 1 and options.dual_batch:
        warn("--dual-batch does nothing without --tp")
    if options.pp == 1 and options.pp_chunks > 1:
        warn("the interleaved schedule does nothing without --pp")
    if train and options.dp > options.global_batch_size:
        warn(
            f"a step has {count(options.global_batch_size, 'row')} for --dp {options.dp}, "
            "so some ranks get none; raise --global-batch-size"
        )
