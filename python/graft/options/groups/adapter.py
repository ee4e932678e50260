"""What is trained: an adapter and its variants, or every weight."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from graft.options import kinds, module_patterns, token_lists
from graft.options.spec import OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class AdapterOptions:
    GROUP: ClassVar[str] = "adapter"

    lora_r: Annotated[
        int,
        Spec(
            module_patterns.RANK,
            "The adapters' rank.",
            pipeline="lora-r",
            on_resume=OnResume.REFUSE,
        ),
    ] = 16
    lora_alpha: Annotated[
        float,
        Spec(
            kinds.POSITIVE,
            "An adapter's output is scaled by alpha / rank.",
            pipeline="lora-alpha",
            on_resume=OnResume.REFUSE,
        ),
    ] = 32
    lora_dropout: Annotated[
        float,
        Spec(
            kinds.PROBABILITY,
            "Dropout on the adapters' inputs.",
            pipeline="lora-dropout",
            on_resume=OnResume.WARN,
        ),
    ] = 0
    lora_target_modules: Annotated[
        str,
        Spec(
            kinds.TARGETS,
            "The linears and embeddings to adapt: a comma list of names, among which all-linear is "
            "every linear but the head; or a regex over the whole module path. If only "
            "--lora-target-parameters is given, there are none.",
            pipeline="lora-targets",
        ),
    ] = "all-linear"
    lora_target_parameters: Annotated[
        str,
        Spec(
            module_patterns.MODULE_NAMES,
            "A comma list of parameters to adapt, such as the experts' gate_up_proj and down_proj.",
            pipeline="lora-target-parameters",
        ),
    ] = ""
    lora_exclude_modules: Annotated[
        str,
        Spec(
            module_patterns.MODULE_NAMES,
            "A comma list of modules that get no adapter, even if they are targets.",
            pipeline="lora-exclude",
        ),
    ] = ""
    allow_unmatched_targets: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Go on when some listed names or patterns match no module.",
            pipeline="allow-unmatched-targets",
        ),
    ] = False
    use_dora: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "DoRA: also train a magnitude for each output.",
            pipeline="use-dora",
            on_resume=OnResume.REFUSE,
        ),
    ] = False
    use_rslora: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Scale by alpha over the square root of the rank.",
            pipeline="use-rslora",
            on_resume=OnResume.REFUSE,
        ),
    ] = False
    rank_pattern: Annotated[
        str,
        Spec(
            module_patterns.RANKS,
            "Other ranks for the modules whose path ends in a regex; the first match wins.",
            pipeline="rank-pattern",
            on_resume=OnResume.REFUSE,
        ),
    ] = ""
    alpha_pattern: Annotated[
        str,
        Spec(
            module_patterns.ALPHAS,
            "Other alphas, likewise.",
            pipeline="alpha-pattern",
            on_resume=OnResume.REFUSE,
        ),
    ] = ""
    modules_to_save: Annotated[
        str,
        Spec(
            module_patterns.MODULE_NAMES,
            "A comma list of modules to train in full, and to save with the adapter.",
            pipeline="modules-to-save",
            on_resume=OnResume.REFUSE,
        ),
    ] = ""
    bias: Annotated[
        str,
        Spec(
            kinds.choice("none", "lora_only", "all"),
            "The model's biases to train: none, those of the adapted modules, or all.",
            pipeline="bias",
            on_resume=OnResume.REFUSE,
        ),
    ] = "none"
    trainable_token_indices: Annotated[
        str | None,
        Spec(
            token_lists.TOKEN_INDICES,
            "The tokens whose rows of the embedding are trained: ids, MODULE=IDS entries, or none. "
            "auto is those that the model has not learnt, in the head too.",
            pipeline="trainable-token-indices",
            on_resume=OnResume.REFUSE,
        ),
    ] = None
    init_adapter: Annotated[
        Path | None,
        Spec(kinds.DIR, "Start from this PEFT adapter or checkpoint, with its settings."),
    ] = None
    full_finetune: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Train every weight, and write a Transformers model.",
            on_resume=OnResume.REFUSE,
        ),
    ] = False
