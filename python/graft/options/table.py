"""Every command and option, declared once. Parsing, help and saved options all derive from here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_type_hints

from graft.options import kinds, module_patterns, token_lists
from graft.options.kinds import FLAG, Kind


@dataclass(frozen=True)
class Command:
    summary: str
    required: tuple[str, ...]


COMMANDS = {
    "train": Command("Fine-tune an adapter or a whole model", ("model", "data", "output_dir")),
    "eval": Command("Print a model's loss on a data file", ("model", "data")),
    "plan": Command("Print the memory and the work that `train` would need", ("model",)),
    "data": Command("Show how a data file is tokenized and masked", ("model", "data")),
    "export": Command("Write a model's graph, with its loss, as MLIR", ("model",)),
    "compile": Command("Write the program that `train` would run", ("model",)),
    "merge": Command("Write a model with an adapter merged in", ("model", "adapter", "output_dir")),
    "quantize": Command("Write a model with quantized weights", ("model", "quant", "output_dir")),
    "selftest": Command("Check this machine's kernels and collectives against references", ()),
}

# Which commands take an option.
TRAINING = ("train", "plan", "compile")
RUNNING = (*TRAINING, "eval")
READING = (*RUNNING, "data")
CONVERTING = ("merge", "quantize")
QUANTIZING = (*RUNNING, *CONVERTING)
ON_A_MODEL = (*READING, *CONVERTING, "export")


@dataclass(frozen=True)
class Spec:
    group: str
    kind: Kind
    help: str
    commands: tuple[str, ...] = TRAINING
    # Whether `eval` and `--init-adapter` take it from the run, as they do all of the groups "data"
    # and "precision".
    is_inherited: bool = False


MAX_AXIS_SIZE = 4096
# Of the rules that decide which tokens of a conversation carry loss.
LABELS_VERSION = 2

COUNT = kinds.integer(1)
AXIS_SIZE = kinds.integer(1, MAX_AXIS_SIZE)
DIR = kinds.path("DIR")
FILE = kinds.path("FILE")
COLUMN = kinds.text("NAME")


@dataclass(frozen=True)
class Options:
    """The checked options of one command."""

    model: Annotated[
        str,
        Spec(
            "files",
            kinds.MODEL,
            "A Hugging Face name or folder, or a .pt2; with an adapter, by default its base.",
            ON_A_MODEL,
        ),
    ] = ""
    revision: Annotated[
        str | None,
        Spec("files", kinds.text("NAME"), "The model's branch, tag or commit.", ON_A_MODEL),
    ] = None
    trust_remote_code: Annotated[
        bool, Spec("files", FLAG, "Run the Python code that comes with the model.", ON_A_MODEL)
    ] = False
    data: Annotated[
        tuple[str, ...],
        Spec(
            "files",
            kinds.SOURCES,
            "Rows: JSON Lines, JSON, CSV, TSV, Parquet or text files, or a Hugging Face data set.",
            READING,
        ),
    ] = ()
    output_dir: Annotated[
        Path | None, Spec("files", DIR, "Where the results go.", (*TRAINING, *CONVERTING))
    ] = None
    output: Annotated[
        Path | None,
        Spec("files", FILE, "Write here instead of to standard output.", ("export", "compile")),
    ] = None
    job_dir: Annotated[
        Path | None,
        Spec(
            "files",
            DIR,
            "Write the program, the rows and a job here, for your own mpirun or srun. Needs --data "
            "and --output-dir.",
            ("compile",),
        ),
    ] = None
    adapter: Annotated[
        Path | None, Spec("files", DIR, "A PEFT LoRA adapter, or a checkpoint.", ("eval", "merge"))
    ] = None
    allow_other_base: Annotated[
        bool,
        Spec(
            "files", FLAG, "Accept a base that the adapter was not trained on.", (*RUNNING, "merge")
        ),
    ] = False
    json: Annotated[
        bool,
        Spec("files", FLAG, "Print the result as JSON.", ("eval", "plan", "data", *CONVERTING)),
    ] = False
    max_shard_size: Annotated[
        int, Spec("files", kinds.SIZE, "The most in one file of weights, as in 5GB.", CONVERTING)
    ] = 5 * 10**9

    lora_r: Annotated[int, Spec("adapter", module_patterns.RANK, "The adapters' rank.")] = 16
    lora_alpha: Annotated[
        float, Spec("adapter", kinds.POSITIVE, "An adapter's output is scaled by alpha / rank.")
    ] = 32
    lora_dropout: Annotated[
        float, Spec("adapter", kinds.PROBABILITY, "Dropout on the adapters' inputs.")
    ] = 0
    lora_target_modules: Annotated[
        str,
        Spec(
            "adapter",
            kinds.TARGETS,
            "The linears and embeddings to adapt: a comma list of names, among which all-linear is "
            "every linear but the head; or a regex over the whole module path.",
        ),
    ] = "all-linear"
    allow_unmatched_targets: Annotated[
        bool, Spec("adapter", FLAG, "Go on when some listed names or patterns match no module.")
    ] = False
    use_dora: Annotated[
        bool, Spec("adapter", FLAG, "DoRA: also train a magnitude for each output.")
    ] = False
    use_rslora: Annotated[
        bool, Spec("adapter", FLAG, "Scale by alpha over the square root of the rank.")
    ] = False
    rank_pattern: Annotated[
        str,
        Spec(
            "adapter",
            module_patterns.RANKS,
            "Other ranks for the modules whose path ends in a regex; the first match wins.",
        ),
    ] = ""
    alpha_pattern: Annotated[
        str, Spec("adapter", module_patterns.ALPHAS, "Other alphas, likewise.")
    ] = ""
    modules_to_save: Annotated[
        str,
        Spec(
            "adapter",
            module_patterns.MODULE_NAMES,
            "A comma list of modules to train in full, and to save with the adapter.",
        ),
    ] = ""
    bias: Annotated[
        str,
        Spec(
            "adapter",
            kinds.choice("none", "lora_only", "all"),
            "The model's biases to train: none, those of the adapted modules, or all.",
        ),
    ] = "none"
    trainable_token_indices: Annotated[
        str | None,
        Spec(
            "adapter",
            token_lists.TOKEN_INDICES,
            "The tokens whose rows of the embedding are trained: ids, MODULE=IDS entries, or none. "
            "auto is those that the model has not learnt, in the head too.",
        ),
    ] = None
    init_adapter: Annotated[
        Path | None,
        Spec("adapter", DIR, "Start from this PEFT adapter or checkpoint, with its settings."),
    ] = None
    full_finetune: Annotated[
        bool, Spec("adapter", FLAG, "Train every weight, and write a Transformers model.")
    ] = False

    quant: Annotated[
        str,
        Spec(
            "precision",
            module_patterns.FORMAT,
            "How frozen linears are stored. A model that was saved quantized brings its own.",
            QUANTIZING,
        ),
    ] = "none"
    quant_group_size: Annotated[
        int | None,
        Spec(
            "precision",
            kinds.or_auto(kinds.power_of_two(32, 4096)),
            "The weights that share a scale; auto is 64 in nf4 and fp4, and otherwise 128.",
            QUANTIZING,
        ),
    ] = None
    double_quant: Annotated[
        bool,
        Spec("precision", FLAG, "Keep the scales of nf4 and fp4 in fp32, not 8 bits.", QUANTIZING),
    ] = True
    quant_pattern: Annotated[
        str,
        Spec(
            "precision",
            module_patterns.FORMATS,
            "Other formats for the modules whose path ends in a regex, and all below them; the "
            "first match wins.",
            QUANTIZING,
        ),
    ] = ""
    quant_embeddings: Annotated[
        bool,
        Spec("precision", FLAG, "Quantize embedding tables too, and a tied head.", QUANTIZING),
    ] = False
    quant_head: Annotated[
        bool, Spec("precision", FLAG, "Quantize a head that is not tied too.", QUANTIZING)
    ] = False
    stochastic_rounding: Annotated[
        bool, Spec("precision", FLAG, "Quantize without bias, not to the nearest.", QUANTIZING)
    ] = False
    quant_seed: Annotated[
        int, Spec("precision", kinds.integer(0), "Decides stochastic rounding.", QUANTIZING)
    ] = 0
    dtype: Annotated[
        str,
        Spec(
            "precision",
            kinds.choice("auto", "float32", "bfloat16"),
            "The type of matrix products; auto is bfloat16 where the hardware has it. For `merge`, "
            "the type of the files; auto is the model's own.",
            (*RUNNING, "merge"),
        ),
    ] = "auto"

    global_batch_size: Annotated[int, Spec("batches", COUNT, "Rows a step.", RUNNING)] = 8
    max_length: Annotated[
        int | None,
        Spec(
            "batches",
            kinds.integer(2),
            "Longer rows lose their end. By default rows stay whole, up to the model's positions.",
            READING,
            is_inherited=True,
        ),
    ] = None
    micro_batch_tokens: Annotated[
        int | None,
        Spec(
            "batches",
            kinds.or_auto(kinds.integer(2)),
            "The most tokens computed at once, at least the longest row; auto is up to 1024, or "
            "512 with --quant or --gradient-checkpointing, or 4096 times --tp on a GPU, and less "
            "where that fills a pipeline or fits the memory.",
            RUNNING,
        ),
    ] = None
    shuffle: Annotated[bool, Spec("batches", FLAG, "Take rows in the file's order.")] = True
    seed: Annotated[
        int,
        Spec(
            "batches",
            kinds.integer(0, 2**63 - 1),
            "Decides row order, held-out rows, new adapters and dropout.",
        ),
    ] = 42

    user_column: Annotated[
        str | None,
        Spec("data", COLUMN, "The column that holds the user's turn, for a chat model.", READING),
    ] = None
    assistant_column: Annotated[
        str | None, Spec("data", COLUMN, "The column that holds the assistant's answer.", READING)
    ] = None
    system_column: Annotated[
        str | None, Spec("data", COLUMN, "The column that holds a system turn.", READING)
    ] = None
    prompt_column: Annotated[
        str | None,
        Spec("data", COLUMN, "The column that holds prompts, used without a template.", READING),
    ] = None
    completion_column: Annotated[
        str | None, Spec("data", COLUMN, "The column that holds completions.", READING)
    ] = None
    text_column: Annotated[
        str | None, Spec("data", COLUMN, "The column that holds plain text.", READING)
    ] = None
    messages_column: Annotated[
        str | None, Spec("data", COLUMN, "The column that holds conversations.", READING)
    ] = None
    chat_template: Annotated[
        str | None,
        Spec(
            "data",
            kinds.text("TEMPLATE"),
            "In place of the model's: plain, chatml, a Jinja file, or another model's name.",
            READING,
        ),
    ] = None
    add_special_tokens: Annotated[
        tuple[str, ...],
        Spec(
            "data",
            token_lists.TOKENS,
            "Tokens to add and train, besides the markers of --chat-template.",
            (*READING, "merge"),
        ),
    ] = ()
    eos_token: Annotated[
        str | None,
        Spec("data", kinds.text("TOKEN"), "In place of the tokenizer's end token.", READING),
    ] = None
    template_date: Annotated[
        str | None,
        Spec("data", kinds.DATE, "The date that a chat template prints, if not today's.", READING),
    ] = None
    sample_by: Annotated[
        str,
        Spec(
            "data",
            kinds.choice("line", "paragraph", "document"),
            "What makes a row of a plain text file.",
            READING,
        ),
    ] = "line"
    dataset_config: Annotated[
        str | None, Spec("data", COLUMN, "A Hugging Face data set's configuration.", READING)
    ] = None
    dataset_train_split: Annotated[
        str, Spec("data", COLUMN, "The split of a data set to train on.", READING)
    ] = "train"
    dataset_test_split: Annotated[
        str, Spec("data", COLUMN, "The split of a data set to evaluate.", RUNNING)
    ] = "test"

    learning_rate: Annotated[
        float,
        Spec(
            "optimizer",
            kinds.NON_NEGATIVE,
            "AdamW's peak learning rate; 2e-5 with --full-finetune.",
        ),
    ] = 2e-4
    weight_decay: Annotated[
        float, Spec("optimizer", kinds.NON_NEGATIVE, "AdamW's decoupled weight decay.")
    ] = 0
    max_grad_norm: Annotated[
        float, Spec("optimizer", kinds.NON_NEGATIVE, "Clip gradients to this norm; 0 does not.")
    ] = 1
    lr_scheduler_type: Annotated[
        str,
        Spec(
            "optimizer",
            kinds.choice("constant", "linear", "cosine"),
            "How the learning rate falls after the warm-up.",
        ),
    ] = "linear"
    warmup_steps: Annotated[
        int, Spec("optimizer", kinds.integer(0), "Steps over which the learning rate rises from 0.")
    ] = 0
    num_train_epochs: Annotated[
        float, Spec("optimizer", kinds.POSITIVE, "Passes over the data; may be a fraction.")
    ] = 1
    max_steps: Annotated[
        int | None, Spec("optimizer", COUNT, "Train this many steps, whatever the epochs.")
    ] = None
    disable_dropout: Annotated[
        bool, Spec("optimizer", FLAG, "Turn off the model's and the adapters' dropout.")
    ] = False

    label_smoothing: Annotated[
        float,
        Spec("loss", kinds.PROBABILITY, "The share of each label that is spread over all tokens."),
    ] = 0
    z_loss: Annotated[
        float, Spec("loss", kinds.NON_NEGATIVE, "The weight of the logits' squared logsumexp.")
    ] = 0

    max_memory: Annotated[
        int | None,
        Spec(
            "memory",
            kinds.or_auto(kinds.SIZE),
            "Each rank's budget, as in 450MiB or 24GB; auto is the GPU's memory, or a share of the "
            "machine's. The options below are chosen to fit it, unless they are set.",
            RUNNING,
        ),
    ] = None
    gradient_checkpointing: Annotated[
        bool, Spec("memory", FLAG, "Recompute every block in the backward pass.")
    ] = False
    recompute_share: Annotated[
        float | None,
        Spec("memory", kinds.or_auto(kinds.FRACTION), "Recompute this share of the blocks."),
    ] = None
    loss_chunk: Annotated[
        int | None,
        Spec(
            "memory", kinds.or_auto(COUNT), "Hold no more logits than so many tokens have.", RUNNING
        ),
    ] = None
    feed_forward_tile: Annotated[
        int | None,
        Spec(
            "memory",
            kinds.or_auto(kinds.integer(0)),
            "The tokens that pass a feed-forward block at once, or 0 for all. In training it "
            "implies --gradient-checkpointing.",
            RUNNING,
        ),
    ] = None
    offload: Annotated[
        str,
        Spec(
            "memory",
            kinds.choice("auto", "none", "activations", "weights", "all"),
            "Keep the blocks' inputs, the frozen weights or both in a GPU's host memory, or on the "
            "CPU in a file.",
            RUNNING,
        ),
    ] = "auto"
    fuse_loss: Annotated[
        bool, Spec("memory", FLAG, "Compute all logits at once instead of in chunks.", RUNNING)
    ] = True
    rebuild_inputs: Annotated[
        bool, Spec("memory", FLAG, "Save the inputs of quantized linears for the backward pass.")
    ] = True
    rebuild_all_inputs: Annotated[
        bool, Spec("memory", FLAG, "Compute the inputs of all linears again, quantized or not.")
    ] = False

    device: Annotated[
        str,
        Spec(
            "hardware",
            kinds.choice("auto", "cpu", "cuda"),
            "Where to compute; auto is a GPU if there is a usable one.",
            (*RUNNING, "selftest"),
        ),
    ] = "auto"
    fuse_products: Annotated[
        bool, Spec("hardware", FLAG, "Run each matrix product alone.", RUNNING)
    ] = True
    prune_tokens: Annotated[
        bool, Spec("hardware", FLAG, "Take every token through the last layer.", RUNNING)
    ] = True
    round_attention: Annotated[
        bool,
        Spec(
            "hardware",
            FLAG,
            "Take bf16 attention's products in fp32 on a CPU.",
            RUNNING,
            is_inherited=True,
        ),
    ] = True
    cuda_graphs: Annotated[
        bool, Spec("hardware", FLAG, "Launch each kernel on a GPU by itself.", RUNNING)
    ] = True
    profile: Annotated[
        bool,
        Spec(
            "hardware",
            FLAG,
            "Print a step's time and share of the hardware's limit, by op and by module, and write "
            "a trace for Perfetto to --output-dir.",
        ),
    ] = False
    threads: Annotated[
        int | None,
        Spec(
            "hardware",
            kinds.or_auto(kinds.integer(1, 4096)),
            "CPU threads for each rank; auto divides a machine's cores among its ranks.",
            RUNNING,
        ),
    ] = None

    devices: Annotated[
        int | None,
        Spec(
            "mesh",
            AXIS_SIZE,
            "Choose the fastest mesh of so many ranks that fits. Axes that are set stay.",
            RUNNING,
        ),
    ] = None
    tp: Annotated[
        int, Spec("mesh", AXIS_SIZE, "Tensor-parallel ranks, up to the query heads.", RUNNING)
    ] = 1
    pp: Annotated[int, Spec("mesh", AXIS_SIZE, "Pipeline stages.", RUNNING)] = 1
    pp_schedule: Annotated[
        str,
        Spec(
            "mesh",
            kinds.choice("1f1b", "interleaved"),
            "Interleaved stages idle less, and send more.",
            RUNNING,
        ),
    ] = "1f1b"
    pp_chunks: Annotated[
        int,
        Spec("mesh", AXIS_SIZE, "Pieces of the model in each stage; 2 if interleaved.", RUNNING),
    ] = 1
    dp: Annotated[int, Spec("mesh", AXIS_SIZE, "Data-parallel ranks.", RUNNING)] = 1
    zero: Annotated[
        int,
        Spec(
            "mesh",
            kinds.integer(0, 3),
            "What data-parallel ranks shard: 1 optimizer state, 2 gradients too, 3 weights too.",
            RUNNING,
        ),
    ] = 0
    zero_pattern: Annotated[
        str | None,
        Spec(
            "mesh",
            kinds.ZERO_PATTERNS,
            "Another ZeRO level for a module and all below it, or for a regex over module paths. "
            "May be repeated; later entries win.",
            RUNNING,
        ),
    ] = None
    dp_shard_size: Annotated[
        int | None,
        Spec(
            "mesh",
            AXIS_SIZE,
            "ZeRO shards within groups of so many data-parallel ranks, such as a machine's, and "
            "each group holds a copy; by default over all of --dp.",
            RUNNING,
        ),
    ] = None
    overlap: Annotated[
        bool, Spec("mesh", FLAG, "Wait for collectives and transfers as they start.", RUNNING)
    ] = True
    dual_batch: Annotated[
        bool | None,
        Spec(
            "mesh",
            FLAG,
            "With --tp, run --micro-batch-tokens as two halves, each computing while the other "
            "communicates. It is on where it should speed up GPUs, unless --no-dual-batch.",
            RUNNING,
        ),
    ] = None
    hostfile: Annotated[
        Path | None, Spec("mesh", FILE, "Run on the machines in this Open MPI host file.", RUNNING)
    ] = None
    timeout: Annotated[
        int, Spec("mesh", COUNT, "Seconds that a rank may stall before the run fails.", RUNNING)
    ] = 600

    eval_data: Annotated[
        tuple[str, ...],
        Spec("saving", kinds.SOURCES, "Held-out rows, evaluated after the last step."),
    ] = ()
    eval_share: Annotated[
        float | None, Spec("saving", kinds.SHARE, "Hold out this share of --data instead.")
    ] = None
    eval_steps: Annotated[
        int | None, Spec("saving", COUNT, "Also evaluate the held-out rows every so many steps.")
    ] = None
    report_to: Annotated[
        str,
        Spec(
            "saving",
            kinds.choice("none", "tensorboard"),
            "Also log the metrics for TensorBoard, in --output-dir.",
        ),
    ] = "none"
    overwrite_output_dir: Annotated[
        bool,
        Spec("saving", FLAG, "Replace the results of an earlier run.", (*TRAINING, *CONVERTING)),
    ] = False
    save_steps: Annotated[
        int | None, Spec("saving", COUNT, "Steps between checkpoints; a stop always saves one.")
    ] = None
    save_minutes: Annotated[
        float,
        Spec(
            "saving",
            kinds.NON_NEGATIVE,
            "Keep one checkpoint that is at most this old until the run succeeds; 0 keeps none.",
        ),
    ] = 10.0
    save_total_limit: Annotated[
        int | None, Spec("saving", COUNT, "Keep only so many of the newest checkpoints.")
    ] = None
    resume_from_checkpoint: Annotated[
        str | None,
        Spec(
            "saving",
            kinds.text("auto|DIR"),
            "Continue a run, on any mesh; auto takes the newest valid checkpoint in --output-dir.",
        ),
    ] = None
    parallel_save: Annotated[
        bool, Spec("saving", FLAG, "Let only one rank of each data-parallel group write shards.")
    ] = True

    per_device_train_batch_size: Annotated[
        int | None,
        Spec("TRL's names", COUNT, "Times accumulation steps and --dp, gives the global size."),
    ] = None
    gradient_accumulation_steps: Annotated[
        int | None,
        Spec("TRL's names", COUNT, "Times the per-device size and --dp, gives the global size."),
    ] = None
    model_revision: Annotated[
        str | None, Spec("TRL's names", kinds.text("NAME"), "--revision.", ON_A_MODEL)
    ] = None
    bf16: Annotated[
        bool | None, Spec("TRL's names", FLAG, "--dtype bfloat16; float32 if false.", RUNNING)
    ] = None

    # The options that the user set, as opposed to those left at their defaults.
    given: frozenset[str] = frozenset()
    # Whether the run that made the adapter named the columns, and not this command.
    has_inherited_columns: bool = False
    # Whether the options of quantization are those that the model was saved with.
    is_prequantized: bool = False
    # The rows of the embedding and the head, if the model's files have another number.
    resized_vocabulary: int | None = None
    # Lower only in a run that resumes one from an earlier release.
    labels_version: int = LABELS_VERSION


SPECS: dict[str, Spec] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


def default_of(name: str) -> object:
    return getattr(Options, name, None)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def usual_flag_of(name: str) -> str:
    """The spelling that changes something: `--no-shuffle` for a switch that starts on."""
    return flag_of(f"no_{name}" if default_of(name) is True else name)
