"""`graft plan`, `--max-memory` and `--devices`, on a model that has only its config."""

import json
import re

import graft as api
import pytest
from graft.model.export_cache import export_graph
from graft.planning.budget import host_capacity

MIB = 2**20
WIDTH, INNER, LAYERS, VOCABULARY = 512, 2048, 8, 32000
LINEAR_WEIGHTS = LAYERS * (4 * WIDTH * WIDTH + 3 * WIDTH * INNER)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config-only")
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
        "max_position_embeddings": 65536,
        "dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config))
    export_graph(folder)
    return folder


@pytest.fixture
def run(graft, model):
    fixed = ("--model", model, "--dtype", "float32", "--threads", 2)
    return lambda *options: graft("plan", *fixed, *options)


@pytest.fixture
def plan(run):
    return lambda *options: run("--json", *options).json_lines()[0]


def test_the_parts_are_those_of_the_model_and_add_up(plan):
    result = plan("--lora-r", 8)
    parts = result["breakdown"]
    adapters = 4 * 8 * LAYERS * (4 * 2 * WIDTH + 3 * (WIDTH + INNER))
    assert sum(parts.values()) == result["peak_memory_bytes"]
    assert (parts["adapters"], parts["gradients"]) == (adapters, adapters)
    assert parts["optimizer_state"] == 2 * adapters
    assert parts["weights"] == pytest.approx(
        2 * (LINEAR_WEIGHTS + 2 * VOCABULARY * WIDTH), rel=1e-3
    )


def test_flops_are_six_for_each_weight_and_token_plus_attention(plan):
    result = plan("--full-finetune", "--max-length", 128, "--no-prune-tokens")
    attention = LAYERS * 14 * WIDTH * 129 / 2
    per_token = 6 * (LINEAR_WEIGHTS + VOCABULARY * WIDTH) + attention
    assert result["ranks"][0]["flops"] == pytest.approx(8 * 128 * per_token)


def test_traffic_and_bubble(plan):
    result = plan("--full-finetune", "--pp", 2, "--dp", 2, "--max-length", 512)
    assert (result["tokens"], result["micro_batches"]) == (4 * 512, 4)
    assert result["pipeline_bubble"] == pytest.approx(1 / 5)
    assert [rank["ranks"] for rank in result["ranks"]] == [[0, 1], [2, 3]]
    for rank in result["ranks"]:
        assert rank["bytes_sent"]["pp"] == 4 * 512 * WIDTH * 4
        assert rank["bytes_sent"]["dp"] == pytest.approx(rank["breakdown"]["gradients"], rel=1e-3)


def test_checkpoints_are_counted_only_if_they_are_saved(plan):
    assert plan()["breakdown"]["checkpoint"] == 0
    parts = plan("--save-steps", 10)["breakdown"]
    assert parts["checkpoint"] == parts["adapters"] + parts["optimizer_state"]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--quant nf4 --gradient-checkpointing",
        "--full-finetune --no-fuse-loss",
        "--recompute-share 0.5 --use-dora",
        "--feed-forward-tile 256 --offload all",
        "--tp 2 --gradient-checkpointing",
        "--pp 2 --dp 2 --zero 3 --full-finetune",
    ],
)
def test_the_arena_is_within_five_percent_of_what_is_live(plan, options):
    for rank in plan(*options.split())["ranks"]:
        assert rank["live_bytes"] <= rank["arena_bytes"] <= 1.05 * rank["live_bytes"]


def test_activations_grow_no_faster_than_the_row(plan):
    short, long = (plan("--max-length", it, "--max-memory", "1TB") for it in (2048, 20480))
    for part in ("activations", "scratch"):
        assert long["breakdown"][part] <= 10 * short["breakdown"][part]


def test_the_table_draws_memory_and_names_the_peak(run):
    text = run("--tp", 2).out
    for words in ("optimizer state", "libraries (allowance)", "sent on tp", "FLOPs", "####"):
        assert words in text
    assert re.search(r"Live at the peak.*\n +model\.layers\.\*\.mlp \(\w+\) +\d+ buffers", text)


def test_a_gpu_is_planned_for_without_one(plan, cuda_toolkit):
    plain, offloaded = (plan("--device", "cuda", "--offload", it) for it in ("none", "weights"))
    assert plain["budget_bytes"] is None
    assert offloaded["breakdown"]["weights"] < MIB
    assert offloaded["host_memory_bytes"] - plain["host_memory_bytes"] >= 2 * LINEAR_WEIGHTS


def test_lower_budgets_cost_more_work_and_offload_comes_last(plan, run):
    def smallest_with(*options):
        refusal = run("--max-memory", "1MiB", *options).err
        return int(re.search(r"--max-memory (\d+)MiB", refusal)[1]) * MIB

    fastest, smallest = plan(), smallest_with()
    without_offload = smallest_with("--offload", "none")
    span = fastest["peak_memory_bytes"] - without_offload
    budgets = [without_offload + round(share * span) for share in (1, 0.6, 0.2, 0)] + [smallest]
    plans = [plan("--max-memory", budget) for budget in budgets]
    assert all(it["peak_memory_bytes"] <= it["budget_bytes"] for it in plans)
    assert plans[0]["settings"] == fastest["settings"]
    flops = [it["ranks"][0]["flops"] for it in plans]
    assert flops == sorted(flops)
    assert 0 < plans[1]["settings"]["recompute_share"] < 1
    assert [it["settings"]["offload"] != "none" for it in plans] == [False] * 4 + [True]
    assert run("--max-memory", smallest - MIB).is_refusal(f"{smallest // MIB}MiB")


def test_what_the_user_set_stays(plan, run):
    budget = ("--max-memory", plan()["peak_memory_bytes"] - 50 * MIB)
    settings = plan(*budget, "--loss-chunk", 300, "--no-rebuild-all-inputs")["settings"]
    assert (settings["loss_chunk"], settings["rebuild_all_inputs"]) == (300, False)
    assert settings["recompute_share"] > 0
    refusal = run("--max-memory", "300MiB", "--no-gradient-checkpointing", "--offload", "none")
    assert refusal.is_refusal("leaving out --no-gradient-checkpointing, --offload", "--quant nf4")
    assert "leaving out" not in run("--max-memory", "1MiB", "--gradient-checkpointing").err


def test_short_rows_get_smaller_micro_batches_before_recomputation(plan):
    budget = plan("--max-length", 64)["peak_memory_bytes"] - 100 * MIB
    settings = plan("--max-length", 64, "--max-memory", budget)["settings"]
    assert (settings["micro_batch_tokens"], settings["recompute_share"]) == (256, 0)


def test_training_is_refused_before_loading(graft, llama, jsonl, tmp_path):
    files = ("--model", llama, "--data", jsonl({"input_ids": [1, 2, 3]}))
    result = graft("train", *files, "--output-dir", tmp_path / "out", "--max-memory", "1MB")
    assert result.is_refusal("does not fit", "The smallest size that would do")
    assert "Loading" not in result.err
    assert not (tmp_path / "out").exists()


def test_devices_replicate_what_fits_and_shard_what_does_not(plan):
    options = ("--devices", 4, "--full-finetune", "--max-length", 2048)
    roomy = plan(*options, "--max-memory", "1TB", "--global-batch-size", 256)
    axes = {"tp": 1, "cp": 1, "pp": 1, "dp": 4, "ep": 1}
    assert roomy["mesh"] == axes | {"chunks": 1, "zero": 0, "dp_shard_size": 4}
    times = [mesh["step_seconds"] for mesh in roomy["meshes"]]
    assert len(times) > 2
    assert times == sorted(times)

    tight = plan(*options, "--max-memory", "700MiB")
    assert tight["peak_memory_bytes"] <= 700 * MIB
    assert tight["breakdown"]["optimizer_state"] < roomy["breakdown"]["optimizer_state"] / 2
    assert tight["settings"]["offload"] == "none"


def test_the_smallest_size_for_devices_is_that_of_the_smallest_mesh(plan, run, cuda_toolkit):
    """Each axis costs a GPU more in communicators than this model can save by it."""
    options = ("--device", "cuda", "--devices", 4)
    refusal = run(*options, "--max-memory", "1MiB").err
    size, mesh = re.search(r"--max-memory (\d+MiB), with (.*) --micro", refusal).groups()
    assert re.fullmatch(r"--\w+ 4( --zero 3)?", mesh)
    assert 4 in plan(*options, "--max-memory", size)["mesh"].values()


def test_one_row_a_step_cannot_be_shared_out(plan):
    assert plan("--devices", 2, "--global-batch-size", 1)["mesh"]["tp"] == 2


def test_one_long_row_a_step_is_split_by_its_tokens(plan):
    assert plan("--devices", 2, "--global-batch-size", 1, "--max-length", 8192)["mesh"]["cp"] == 2


@pytest.mark.parametrize(
    "saving", ["--no-gradient-checkpointing", "--gradient-checkpointing", "--full-finetune"]
)
def test_two_context_parallel_ranks_each_need_about_half_of_the_activations(plan, saving):
    """The arena also has the buffers of the all-to-alls."""
    options = ("--max-length", 32768, "--global-batch-size", 1, "--max-memory", "1TB", saving)
    (alone,), split = (plan(*options, "--cp", cp)["ranks"] for cp in (1, 2))
    assert [(rank["cp_index"], rank["ranks"]) for rank in split] == [(0, [0]), (1, [1])]
    for rank in split:
        assert rank["arena_bytes"] <= 0.6 * alone["arena_bytes"]
        assert rank["flops"] == pytest.approx(alone["flops"] / 2)


def test_an_all_to_all_sends_the_half_of_a_ranks_tokens_that_other_heads_need(plan):
    """Queries, keys, values and results pass once each way. Results come again, as they are saved
    for the next linear. The gradients are summed once."""
    result = plan("--full-finetune", "--global-batch-size", 1, "--no-prune-tokens", "--cp", 2)
    activations = LAYERS * 9 * (512 * WIDTH * 4) / 2
    gradients = 4 * result["trainable_parameters"]
    assert result["ranks"][0]["bytes_sent"]["cp"] == pytest.approx(activations + gradients)


def test_axes_that_are_set_stay(plan, run):
    mesh = plan("--devices", 8, "--pp", 2, "--zero", 3, "--max-memory", "1TB")["mesh"]
    assert (mesh["pp"], mesh["tp"] * mesh["dp"], mesh["zero"]) == (2, 4, 3)
    assert run("--devices", 8, "--tp", 3).is_refusal("--devices 8", "--tp 3")
    assert run("--devices", 64, "--dp", 1).is_refusal("no mesh", "at most 4")


def test_training_takes_the_first_mesh_and_a_resume_keeps_it(graft, llama, jsonl, tmp_path):
    files = ("--model", llama, "--data", jsonl(*[{"input_ids": [1, 2, 3]}] * 8), "--devices", 2)
    train = ("train", *files, "--output-dir", tmp_path, "--save-steps", 1)

    def mesh_of(*options):
        result = graft(*train, "--resume-from-checkpoint", "auto", *options)
        assert result.status == 0, result.err
        first = re.search(r"Meshes, by estimate.*\n +(--\w+ 2)", result.err)[1]
        assert f"Mesh: 2 ranks ({first})" in result.err
        return first

    assert mesh_of("--max-steps", 1, "--tp", 1, "--dp", 1) == "--pp 2"
    assert mesh_of("--max-steps", 2) == "--pp 2"


def test_a_resume_keeps_its_micro_batches_only_on_the_same_budget(graft, llama, jsonl, tmp_path):
    files = ("--model", llama, "--data", jsonl(*[{"input_ids": [1, 2, 3]}] * 8))
    train = ("train", *files, "--output-dir", tmp_path, "--save-steps", 1)

    def capacity(steps, *options):
        result = graft(*train, "--resume-from-checkpoint", "auto", "--max-steps", steps, *options)
        assert result.status == 0, result.err
        return int(re.search(r"--micro-batch-tokens (\d+)", result.err)[1])

    assert capacity(1, "--micro-batch-tokens", 6) == capacity(2) == 6
    assert capacity(3, "--max-memory", "1GB") == 24


def test_offload_must_fit_the_host(graft, llama, jsonl, monkeypatch, emulated_gpus):
    monkeypatch.setattr("graft.planning.budget.host_capacity", lambda: MIB)
    files = ("--model", llama, "--data", jsonl({"input_ids": [1, 2, 3]}))
    assert graft("eval", *files, "--offload", "weights").is_refusal("of host memory")


def test_without_data_rows_are_no_longer_than_a_micro_batch(plan):
    assert plan("--micro-batch-tokens", 16)["tokens"] == 8 * 16


def test_python_gets_the_same_plan(plan, model):
    result = api.plan(model=model, dtype="float32", threads=2, quant="nf4")
    assert result.peak_memory_bytes == plan("--quant", "nf4")["peak_memory_bytes"]


def test_an_exported_graph_is_planned_like_its_model(graft, llama, jsonl, tmp_path):
    graph = tmp_path / "model.mlir"
    assert graft("export", "--model", llama, "-o", graph).status == 0
    options = ("--json", "--devices", 2, "--quant", "nf4", "--dtype", "float32")
    of_graph, of_model = (graft("plan", "--model", it, *options) for it in (graph, llama))
    assert of_graph.json_lines() == of_model.json_lines() != []

    data = ("--data", jsonl({"input_ids": [1, 2, 3]}))
    assert graft("eval", "--model", graph, *data).is_refusal("a graph without weights")
    assert graft("plan", "--model", tmp_path / "absent.mlir").is_refusal("does not exist")
    graph.write_text("module {\n  nonsense\n}")
    assert graft("plan", "--model", graph).is_refusal(f"{graph}:2:3")


def test_a_micro_batch_must_hold_the_longest_row(run, jsonl):
    rows = ("--data", jsonl({"input_ids": [5] * 31}))
    assert run(*rows, "--micro-batch-tokens", 30).is_refusal("has 31 tokens", "--max-length 30")


def test_the_temporary_folder_may_have_any_name(plan, tmp_path, monkeypatch):
    folder = tmp_path / 'a "b" {c\\'
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert plan()["peak_memory_bytes"] > 0


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": str(MIB)}),
        ("0::/", {"memory.max": str(MIB)}),
        ("3:cpu:/\n2:memory:/unseen", {"memory/memory.limit_in_bytes": str(MIB)}),
    ],
)
def test_a_containers_limit_is_the_capacity(tmp_path, membership, files):
    assert host_capacity(tmp_path) > MIB
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host_capacity(tmp_path) == MIB


def test_rows_that_do_not_fit_get_a_length_that_does(run, plan, jsonl):
    rows = ("--data", jsonl({"input_ids": [5] * 30000}, {"input_ids": [5] * 99}))
    budget = ("--max-memory", "400MiB", "--offload", "none")
    result = run(*rows, *budget)
    assert result.is_refusal("cuts the end off 1 of 2 rows")
    length = int(re.search(r"fit with --max-length (\d+)", result.err)[1])
    assert plan(*rows, *budget, "--max-length", length)["peak_memory_bytes"] <= 400 * MIB
    assert run(*rows, *budget, "--max-length", length * 5 // 4).is_refusal("does not fit")

    # That length would leave nothing to learn.
    late = jsonl({"input_ids": [5] * 30000, "labels": [-100] * 29999 + [5]})
    assert "would fit" not in run("--data", late, *budget).err
