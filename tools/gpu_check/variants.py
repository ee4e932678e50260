"""The choices of kernels that are checked and timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variant:
    name: str
    attention: str = "never"
    matmul: str = "never"
    quant: str = "none"

    @property
    def variables(self) -> dict[str, str]:
        """Always both, so that neither the user's environment nor the defaults have a say."""
        return {"GRAFT_HOPPER_ATTENTION": self.attention, "GRAFT_HOPPER_MATMUL": self.matmul}

    @property
    def needs_hopper(self) -> bool:
        return self.name.startswith("hopper")

    @property
    def is_forced(self) -> bool:
        return "always" in (self.attention, self.matmul)


PORTABLE = Variant("portable")
# The defaults on Hopper.
HOPPER = Variant("hopper", attention="auto", matmul="auto")
# The defaults on any GPU.
DEFAULT = Variant("default", attention="auto", matmul="auto")
QLORA = Variant("qlora", attention="auto", matmul="auto", quant="nf4")
HOPPER_ATTENTION = Variant("hopper-attention", attention="always")
HOPPER_MATMUL = Variant("hopper-matmul", matmul="always")
# For tiny models, whose matmuls `auto` would leave to cuBLASLt.
HOPPER_ALWAYS = Variant("hopper", attention="always", matmul="always")
