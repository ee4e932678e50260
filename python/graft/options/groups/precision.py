"""How weights are stored, and the type that is computed in."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from graft.options import kinds, module_patterns
from graft.options.spec import QUANTIZING, RUNNING, OnResume, Spec


@dataclass(frozen=True, kw_only=True)
class PrecisionOptions:
    GROUP: ClassVar[str] = "precision"

    quant: Annotated[
        str,
        Spec(
            module_patterns.FORMAT,
            "How frozen linears are stored. A model that was saved quantized brings its own.",
            QUANTIZING,
            pipeline="quant",
            on_resume=OnResume.REFUSE,
        ),
    ] = "none"
    quant_group_size: Annotated[
        int | None,
        Spec(
            kinds.or_auto(kinds.power_of_two(32, 4096)),
            "The weights that share a scale, except in mxfp4; auto is 64 in nf4 and fp4, and "
            "otherwise 128.",
            QUANTIZING,
            pipeline="quant-group-size",
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = None
    double_quant: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Keep the scales of nf4 and fp4 in fp32, not 8 bits.",
            QUANTIZING,
            pipeline="double-quant",
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = True
    quant_pattern: Annotated[
        str,
        Spec(
            module_patterns.FORMATS,
            "Other formats for the modules whose path ends in a regex, and all below them; the "
            "first match wins.",
            QUANTIZING,
            pipeline="quant-pattern",
            on_resume=OnResume.REFUSE,
        ),
    ] = ""
    quant_embeddings: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Quantize embedding tables too, and a tied head.",
            QUANTIZING,
            pipeline="quant-embeddings",
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = False
    quant_head: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Quantize a head that is not tied too.",
            QUANTIZING,
            pipeline="quant-head",
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = False
    stochastic_rounding: Annotated[
        bool,
        Spec(
            kinds.FLAG,
            "Quantize without bias, not to the nearest.",
            QUANTIZING,
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = False
    quant_seed: Annotated[
        int,
        Spec(
            kinds.integer(0),
            "Decides stochastic rounding.",
            QUANTIZING,
            pipeline="quant-seed",
            on_resume=OnResume.REFUSE_IF_QUANTIZED,
        ),
    ] = 0
    dtype: Annotated[
        str,
        Spec(
            kinds.choice("auto", "float32", "bfloat16"),
            "The type of matmuls; auto is bfloat16 where the hardware has it. For `merge`, "
            "the type of the files; auto is the model's own.",
            (*RUNNING, "merge"),
            pipeline="dtype",
            on_resume=OnResume.CONSULT,
        ),
    ] = "auto"
