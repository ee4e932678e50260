"""The step that the benchmarks share: four rows of 512 tokens, and rank 16 on all linears."""

ROWS = 4
ROW_TOKENS = 512
LORA_RANK = 16
LORA_ALPHA = 32
LEARNING_RATE = 2e-4

# Of a mixture of experts, the adapters are on these, and not on the routers.
ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
EXPERTS = ("experts.gate_up_proj", "experts.down_proj")
EXPERT_OPTIONS = (
    *("--lora-target-modules", ",".join(ATTENTION)),
    *("--lora-target-parameters", ",".join(EXPERTS)),
)
