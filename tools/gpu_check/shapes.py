"""The models that can be checked at full size, and timed."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    heads: int
    key_heads: int
    sequence_tokens: int
    # Of a step.
    sequences: int
    # The first gives the gradients, and is the warm-up for timing the others.
    steps: int
    # Of a micro-batch.
    sequences_at_once: int = 1
    norm_epsilon: float = 1e-5
    rope_theta: float = 500000.0

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads

    @property
    def micro_batch_tokens(self) -> int:
        return self.sequences_at_once * self.sequence_tokens

    def config(self) -> dict[str, int | float]:
        """The arguments of `LlamaConfig`."""
        return {
            "vocab_size": self.vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "max_position_embeddings": 8192,
            "rms_norm_eps": self.norm_epsilon,
            "rope_theta": self.rope_theta,
        }

    def excerpt(self) -> "Shape":
        """Enough of the model to time the kernels of a layer, and quick to load.

        Only the middle layer is typical: the first needs no gradient of its input, and the last
        drops the tokens that have no label.
        """
        return replace(self, layers=3, vocabulary=256, steps=min(self.steps, 3))


SHAPES = {
    "llama-3-8b": Shape(
        vocabulary=128256,
        hidden=4096,
        intermediate=14336,
        layers=32,
        heads=32,
        key_heads=8,
        sequence_tokens=4096,
        sequences=4,
        steps=6,
    ),
    # But with a head of its own.
    "llama-3.2-1b": Shape(
        vocabulary=128256,
        hidden=2048,
        intermediate=8192,
        layers=16,
        heads=32,
        key_heads=8,
        sequence_tokens=1024,
        sequences=32,
        steps=8,
        sequences_at_once=8,
    ),
    # Small enough for the host harness, but with more tiles of attention and of the joined query,
    # key and value projections than its four multiprocessors take at once. Under 65 tokens the
    # portable and the Hopper attention would give the same bits. Rows are whole NF4 blocks, without
    # which the peer dequantizes wrongly on a CPU with AVX-512.
    "tiny": Shape(
        vocabulary=256,
        hidden=64,
        intermediate=64,
        layers=2,
        heads=8,
        key_heads=2,
        sequence_tokens=80,
        sequences=2,
        steps=2,
    ),
}
