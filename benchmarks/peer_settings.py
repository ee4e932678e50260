"""The choices that the benchmark makes for the peer."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Settings:
    dtype: str
    micro_batch_rows: int = 1
    compile: bool = False
    chunked_loss: bool = False
    gradient_checkpointing: bool = False
    # Liger's Triton kernels, for a Llama on a GPU. They include a chunked loss.
    liger: bool = False
    # A loop over the experts, in place of the grouped matmul that Transformers chooses.
    looped_experts: bool = False

    @classmethod
    def leanest(cls, dtype: str) -> "Settings":
        return cls(dtype, chunked_loss=True, gradient_checkpointing=True)

    def flags(self) -> list[str]:
        """For `peer.py`."""
        return [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in asdict(self).items()
            if value
        ]

    def __str__(self) -> str:
        parts = [
            "bf16" if self.dtype == "bfloat16" else "fp32",
            "compiled" if self.compile else "eager",
            "Liger" if self.liger else "",
            "looped experts" if self.looped_experts else "",
            f"micro-batch {self.micro_batch_rows}",
            "chunked loss" if self.chunked_loss else "",
            "recomputed" if self.gradient_checkpointing else "",
        ]
        return ", ".join(filter(None, parts))
