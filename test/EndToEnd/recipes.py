"""What to train: a tiny model, rows and options. Graft and the oracle both follow a recipe."""

import json
import random
from dataclasses import dataclass, field, fields, replace

from graft.data import IGNORED, Row

VOCABULARY = 131


@dataclass(frozen=True)
class Model:
    # JSON text, so that a model can be a cache's key.
    config: str
    stored_dtype: str = "float32"
    is_sharded: bool = False

    @staticmethod
    def of(model_type, **settings):
        """The sizes differ from each other, and the largest weights have two nested NF4 blocks."""
        config = {
            "model_type": model_type,
            "vocab_size": VOCABULARY,
            "hidden_size": 64,
            "intermediate_size": 272,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 1024,
            "pad_token_id": None,
            "bos_token_id": 0,
            "eos_token_id": 1,
        }
        return Model(json.dumps(config | settings))

    def having(self, **settings):
        return replace(self, config=json.dumps(json.loads(self.config) | settings))


LLAMA = Model.of("llama")
QWEN3 = Model.of("qwen3", head_dim=24, tie_word_embeddings=True)
# It has the default dropout of 0.1, and square and non-square Conv1D weights.
GPT2 = Model.of("gpt2", n_inner=272)
FAMILIES = {"llama": LLAMA, "qwen3": QWEN3, "gpt2": GPT2}
# Its weights have odd sizes, such as 13 by 15, so blocks cross rows and the last is partial.
ODD_SIZES = LLAMA.having(
    hidden_size=15, intermediate_size=13, head_dim=10, num_attention_heads=3, num_key_value_heads=1
)


def random_row(length, *, prompt=0, seed=0):
    """The first `prompt` tokens carry no loss. The last id of the vocabulary is never drawn."""
    ids = random.Random(f"{length} {seed}").choices(range(VOCABULARY - 1), k=length)
    return Row(tuple(ids), (IGNORED,) * prompt + tuple(ids[prompt:]))


_LENGTHS = (37, 5, 70, 2, 64, 19, 33, 9, 41, 90, 12, 27, 3, 48, 65)
ROWS = tuple(
    random_row(length, prompt=length // 3 * (index % 2)) for index, length in enumerate(_LENGTHS)
)


def _option(default, *, changes_result=True):
    return field(default=default, metadata={"changes_result": changes_result})


@dataclass(frozen=True)
class Recipe:
    model: Model
    rows: tuple[Row, ...] = ROWS
    # The adapter's modules. Without any, every weight of the model is trained.
    targets: str | tuple[str, ...] | None = "all-linear"
    # More fields of the adapter's `LoraConfig`, as JSON text.
    adapter_fields: str = "{}"
    # Whether the oracle takes a step's rows as one padded batch, or one at a time.
    is_padded: bool = True

    # Options of `graft train`.
    quant: str = _option("none")
    double_quant: bool = _option(True)
    quant_group_size: int | None = _option(None)
    quant_pattern: str | None = _option(None)
    quant_embeddings: bool | None = _option(None)
    quant_head: bool | None = _option(None)
    stochastic_rounding: bool | None = _option(None)
    dtype: str = _option("float32")
    global_batch_size: int = _option(3)
    max_steps: int = _option(5)
    learning_rate: float = _option(1e-3)
    lr_scheduler_type: str = _option("constant")
    warmup_steps: int = _option(0)
    weight_decay: float = _option(0.0)
    max_grad_norm: float = _option(1.0)
    label_smoothing: float = _option(0.0)
    z_loss: float = _option(0.0)
    router_aux_loss_coef: float = _option(0.0)
    disable_dropout: bool = _option(True)
    lora_dropout: float = _option(0.0)
    shuffle: bool = _option(False)
    seed: int = _option(42)
    fuse_loss: bool = _option(True, changes_result=False)
    round_attention: bool | None = _option(None, changes_result=False)
    gradient_checkpointing: bool | None = _option(None, changes_result=False)
    recompute_share: float | None = _option(None, changes_result=False)
    rebuild_all_inputs: bool | None = _option(None, changes_result=False)
    loss_chunk: int | None = _option(None, changes_result=False)
    feed_forward_tile: int | None = _option(None, changes_result=False)
    offload: str | None = _option(None, changes_result=False)
    max_memory: int | None = _option(None, changes_result=False)
    micro_batch_tokens: int | None = _option(None, changes_result=False)
    device: str = _option("cpu", changes_result=False)
    threads: int | None = _option(None, changes_result=False)
    tp: int = _option(1, changes_result=False)
    cp: int = _option(1, changes_result=False)
    pp: int = _option(1, changes_result=False)
    pp_chunks: int = _option(1, changes_result=False)
    dp: int = _option(1, changes_result=False)
    ep: int = _option(1, changes_result=False)
    zero: int = _option(0, changes_result=False)
    zero_pattern: str | None = _option(None, changes_result=False)
    dp_shard_size: int | None = _option(None, changes_result=False)
    dual_batch: bool | None = _option(None, changes_result=False)
    overlap: bool = _option(True, changes_result=False)
    # A mesh that deadlocks should fail its test, and not hold up the others for ten minutes.
    timeout: int = _option(60, changes_result=False)

    def options(self):
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.metadata}
        if self.targets is None:
            values |= {"full_finetune": True, "lora_dropout": None}
        return {name: value for name, value in values.items() if value is not None}

    def simplest_equivalent(self):
        neutral = [f for f in fields(self) if f.metadata.get("changes_result") is False]
        return replace(self, **{f.name: f.default for f in neutral})

    def without_repeats(self, steps):
        """For `steps` in one epoch. Further rows take the tokens and the lengths of these."""
        draw, tokens = random.Random(0), [token for row in self.rows for token in row.input_ids]
        rows = list(self.rows)
        while len(rows) < steps * self.global_batch_size:
            labels = rows[-len(self.rows)].labels
            ids = tuple(draw.choices(tokens, k=len(labels)))
            pairs = zip(ids, labels, strict=True)
            rows.append(Row(ids, tuple(IGNORED if old == IGNORED else new for new, old in pairs)))
        return replace(self, rows=tuple(rows), max_steps=steps)

    def batches(self):
        size = self.global_batch_size
        epoch = [self.rows[start : start + size] for start in range(0, len(self.rows), size)]
        return [epoch[step % len(epoch)] for step in range(self.max_steps)]
