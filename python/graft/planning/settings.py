"""The options that trade time for memory, as the user sees them."""

from graft.options import Options
from graft.support.console import warn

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
