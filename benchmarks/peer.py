"""The benchmark's step in Transformers + PEFT (+ bitsandbytes). Writes metrics as Graft does."""

import argparse
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import torch
import workload
from peer_settings import Settings
from peft import LoraConfig, get_peft_model
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

IGNORED = -100
LOSS_CHUNK = 256
Row = dict[str, list[int]]


def load_base(
    model: Path | str, quant: str, dtype: torch.dtype, device: str = "cpu", **config: Any
) -> Any:
    quantization = None
    if quant == "nf4":
        quantization = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    return AutoModelForCausalLM.from_pretrained(
        model, dtype=dtype, device_map=device, quantization_config=quantization, **config
    )


def add_adapters(base: Any) -> Any:
    # No `prepare_model_for_kbit_training`: its upcasts and checkpointing would slow the peer down.
    has_experts = hasattr(base.config, "num_experts")
    config = LoraConfig(
        r=workload.LORA_RANK,
        lora_alpha=workload.LORA_ALPHA,
        target_modules=list(workload.ATTENTION) if has_experts else "all-linear",
        target_parameters=list(workload.EXPERTS) if has_experts else None,
        task_type="CAUSAL_LM",
    )
    # In eval mode, bitsandbytes would repack the weights into a form that has no backward pass.
    return get_peft_model(base, config).train()


def _use_liger(network: Any) -> Any:
    """Patches the layers, and returns the loss of hidden states and targets."""
    from liger_kernel import transformers as liger

    liger.apply_liger_kernel_to_llama(model=network, fused_linear_cross_entropy=False)
    return partial(liger.LigerFusedLinearCrossEntropyLoss(reduction="sum"), network.lm_head.weight)


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


@dataclass
class MicroBatch:
    """Padding comes last and has no label, so a causal model needs no mask for it."""

    input_ids: torch.Tensor
    # Shifted: each is the token after its place.
    targets: torch.Tensor

    @classmethod
    def of(cls, rows: Sequence[Row], device: str) -> "MicroBatch":
        ids = [torch.tensor(row["input_ids"]) for row in rows]
        targets = [
            torch.tensor([*row.get("labels", row["input_ids"])[1:], IGNORED]) for row in rows
        ]
        return cls(
            pad_sequence(ids, True).to(device), pad_sequence(targets, True, IGNORED).to(device)
        )


class Peer:
    def __init__(
        self,
        model: Path | str,
        quant: str,
        rows: Sequence[Row],
        settings: Settings,
        device: str = "cpu",
        **config: Any,
    ) -> None:
        self._settings, self._device = settings, device
        if settings.looped_experts:
            config["experts_implementation"] = "eager"
        adapted = add_adapters(
            load_base(model, quant, getattr(torch, settings.dtype), device, **config)
        )
        self._network = adapted.get_base_model()
        self._adapter = {
            name.replace(".default.", "."): parameter
            for name, parameter in adapted.named_parameters()
            if parameter.requires_grad
        }
        self._optimizer = torch.optim.AdamW(
            self._adapter.values(), workload.LEARNING_RATE, weight_decay=0, fused=True
        )
        if settings.gradient_checkpointing:
            self._network.gradient_checkpointing_enable({"use_reentrant": False})
        self._loss_of = self._summed_loss
        if settings.liger:
            self._loss_of = _use_liger(self._network)
        if settings.compile:
            # A layer at a time gives the same kernels as the whole model, and compiles once.
            torch.compiler.reset()
            for layer in self._network.model.layers:
                layer.compile()
            self._loss_of = torch.compile(self._summed_loss)

        # Rows of similar length together need the least padding.
        ordered = sorted(rows, key=lambda row: len(row["input_ids"]))
        size = settings.micro_batch_rows
        self._batches = [
            MicroBatch.of(ordered[first : first + size], device)
            for first in range(0, len(ordered), size)
        ]
        self._tokens = sum(len(row["input_ids"]) for row in rows)
        self._supervised = sum(int((batch.targets != IGNORED).sum()) for batch in self._batches)

    def load_adapter(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """`tensors` go by the keys of PEFT's files."""
        with torch.no_grad():
            for key, parameter in self._adapter.items():
                parameter.copy_(tensors[key])

    def differentiate(self) -> tuple[float, dict[str, torch.Tensor]]:
        """The next step's loss and its unclipped gradients, by those keys. Changes nothing."""
        loss = self._accumulate_gradients()
        gradients = {key: parameter.grad.cpu() for key, parameter in self._adapter.items()}
        self._optimizer.zero_grad()
        return loss, gradients

    def step(self) -> dict[str, float]:
        start = time.perf_counter()
        step_loss = self._accumulate_gradients()
        torch.nn.utils.clip_grad_norm_(self._adapter.values(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        metrics = {"loss": step_loss, "tokens": self._tokens}
        if self._device == "cuda":
            torch.cuda.synchronize()
            metrics["peak_memory_bytes"] = torch.cuda.max_memory_reserved()
        return metrics | {"step_seconds": time.perf_counter() - start}

    def _accumulate_gradients(self) -> float:
        step_loss = 0.0
        for batch in self._batches:
            # As under the Trainer, so that the fp32 adapters multiply in bf16 too.
            is_narrow = self._settings.dtype == "bfloat16"
            with torch.autocast(self._device, torch.bfloat16, enabled=is_narrow):
                loss = self._forward(batch) / self._supervised
            loss.backward()
            step_loss += loss.item()
        return step_loss

    def _forward(self, batch: MicroBatch) -> torch.Tensor:
        output = self._network.model(input_ids=batch.input_ids, use_cache=False)
        # Only supervised tokens reach the head, whichever way the loss is taken.
        is_supervised = batch.targets != IGNORED
        hidden, targets = output.last_hidden_state[is_supervised], batch.targets[is_supervised]
        if not self._settings.chunked_loss:
            return self._loss_of(hidden, targets)
        # As TRL does: a chunk's logits are dropped, and computed again in the backward pass.
        chunks = zip(hidden.split(LOSS_CHUNK), targets.split(LOSS_CHUNK), strict=True)
        losses = [checkpoint(self._loss_of, *chunk, use_reentrant=False) for chunk in chunks]
        return torch.stack(losses).sum()

    def _summed_loss(self, hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return cross_entropy(self._network.lm_head(hidden).float(), targets, reduction="sum")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--data", "--output-dir"):
        parser.add_argument(name, type=Path, required=True)
    for name in ("--threads", "--max-steps", "--micro-batch-rows"):
        parser.add_argument(name, type=int, required=True)
    for name in (
        "--compile",
        "--chunked-loss",
        "--gradient-checkpointing",
        "--liger",
        "--looped-experts",
    ):
        parser.add_argument(name, action="store_true")
    parser.add_argument("--quant", choices=("none", "nf4"), required=True)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    settings = Settings(**{field.name: getattr(args, field.name) for field in fields(Settings)})
    peer = Peer(args.model, args.quant, read_rows(args.data), settings, args.device)
    metrics = [peer.step() for _ in range(args.max_steps)]
    args.output_dir.mkdir(parents=True, exist_ok=True)
    (args.output_dir / "metrics.jsonl").write_text("".join(json.dumps(m) + "\n" for m in metrics))


if __name__ == "__main__":
    main()
