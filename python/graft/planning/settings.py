"""The settings that trade time for memory, each as a list from the fastest to the leanest.

An option that the user set has one entry.
"""

from dataclasses import dataclass, replace

from graft.options import Options
from graft.planning.batches import dual_batch_choices, least_capacity
from graft.planning.task import Task
from graft.support.console import warn

_LOSS_CHUNKS = {"cpu": (256, 128, 64, 32), "cuda": (1024, 256, 64)}
_RECOMPUTE_SHARES = (0.25, 0.5, 0.75, 1.0)
_TILES = (16384, 4096, 1024, 256, 64)
MEMORY_OPTIONS = (
    "micro_batch_tokens",
    "loss_chunk",
    "rebuild_all_inputs",
    "gradient_checkpointing",
    "recompute_share",
    "feed_forward_tile",
    "offload",
    "dual_batch",
)


@dataclass(frozen=True)
class Saving:
    """What the forward pass saves, and how much of a block exists at once."""

    rebuilds_all_inputs: bool
    recompute_share: float
    # 0 for no tiling.
    tile: int


@dataclass(frozen=True)
class Settings:
    capacity: int
    loss_chunk: int
    saving: Saving
    offload: str
    dual_batch: bool

    def applied_to(self, options: Options) -> Options:
        return replace(
            options,
            micro_batch_tokens=self.capacity,
            loss_chunk=self.loss_chunk,
            rebuild_all_inputs=self.saving.rebuilds_all_inputs,
            gradient_checkpointing=self.saving.recompute_share > 0,
            recompute_share=self.saving.recompute_share,
            feed_forward_tile=self.saving.tile,
            offload=self.offload,
            dual_batch=self.dual_batch,
        )


@dataclass(frozen=True)
class Choices:
    task: Task
    options: Options

    @property
    def fastest(self) -> Settings:
        capacity, offload = self.capacities[0], self.offloads[0]
        saving, is_dual = self.savings(capacity, offload)[0], self.dual_batches(capacity)[0]
        return Settings(capacity, self.loss_chunks[0], saving, offload, is_dual)

    def leanest(self, offload: str) -> Settings:
        capacity = self.capacities[-1]
        saving, is_dual = self.savings(capacity, offload)[-1], self.dual_batches(capacity)[-1]
        return Settings(capacity, self.loss_chunks[-1], saving, offload, is_dual)

    def dual_batches(self, capacity: int) -> list[bool]:
        longest = self.task.longest_row(self.options)
        return dual_batch_choices(self.options, capacity, longest, self.task.earlier)

    @property
    def capacities(self) -> list[int]:
        """Halves, down to the longest row, which cannot be cut."""
        capacities = [self.task.preferred_capacity(self.options)]
        least = least_capacity(self.options, self.task.longest_row(self.options))
        while self.options.micro_batch_tokens is None and capacities[-1] > least:
            capacities.append(max(capacities[-1] // 2, least))
        return capacities

    @property
    def loss_chunks(self) -> tuple[int, ...]:
        if self.options.loss_chunk is not None:
            return (self.options.loss_chunk,)
        chunks = _LOSS_CHUNKS[self.options.device]
        return chunks if self.options.fuse_loss else chunks[:1]

    @property
    def offloads(self) -> list[str]:
        if self.options.offload != "auto":
            return [self.options.offload]
        if not self.task.train:
            return ["none", "weights"]
        if self.options.full_finetune:
            return ["none", "activations"]
        return ["none", "activations", "weights", "all"]

    def savings(self, capacity: int, offload: str) -> list[Saving]:
        options = self.options
        shares = self._shares(offload)
        if not self.task.train or "rebuild_all_inputs" in options.given:
            rebuilds = [options.rebuild_all_inputs]
        else:
            rebuilds = [False, True] if options.rebuild_inputs else [False]
        tiles = [options.feed_forward_tile or 0]
        # In training, only a block that is recomputed can be tiled.
        if options.feed_forward_tile is None and (shares[-1] == 1 or not self.task.train):
            tiles += [tile for tile in _TILES if 2 * tile <= capacity]

        savings = [Saving(it, shares[0], tiles[0]) for it in rebuilds]
        savings += [Saving(rebuilds[-1], it, tiles[0]) for it in shares[1:]]
        return savings + [Saving(rebuilds[-1], shares[-1], it) for it in tiles[1:]]

    def _shares(self, offload: str) -> list[float]:
        options = self.options
        if options.recompute_share is not None:
            return [options.recompute_share]
        if not self.task.train or "gradient_checkpointing" in options.given:
            return [float(options.gradient_checkpointing)]
        # It is much cheaper to offload the blocks' inputs than all that they save.
        return [1.0] if offload in ("activations", "all") else [0.0, *_RECOMPUTE_SHARES]


def settings_of(options: Options) -> dict[str, object]:
    """The share of recomputation says all that its flag does."""
    return {it: getattr(options, it) for it in MEMORY_OPTIONS if it != "gradient_checkpointing"}


def warn_of_idle_savings(options: Options, *, train: bool) -> None:
    if options.loss_chunk and not options.fuse_loss:
        warn("--loss-chunk does nothing with --no-fuse-loss")
    if options.offload == "weights" and options.full_finetune:
        warn("--offload weights does nothing with --full-finetune, since none is frozen")
    if options.offload == "activations" and not train:
        warn("--offload activations does nothing in an evaluation, which saves none")


def describe_settings(options: Options) -> str:
    """The options that ask for these settings."""
    words = [f"--micro-batch-tokens {options.micro_batch_tokens}"]
    if options.dual_batch:
        words.append("--dual-batch")
    elif options.device == "cuda" and options.tp > 1:
        words.append("--no-dual-batch")
    if options.fuse_loss:
        words.append(f"--loss-chunk {options.loss_chunk}")
    if options.rebuild_all_inputs:
        words.append("--rebuild-all-inputs")
    if options.recompute_share == 1:
        words.append("--gradient-checkpointing")
    elif options.recompute_share:
        words.append(f"--recompute-share {options.recompute_share:g}")
    if options.feed_forward_tile:
        words.append(f"--feed-forward-tile {options.feed_forward_tile}")
    if options.offload != "none":
        words.append(f"--offload {options.offload}")
    return " ".join(words)
