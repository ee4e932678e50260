"""A base model gets the tokens that its template needs, and learns them."""

import json
import shutil

import graft as api
import pytest
import torch
from graft.errors import InputError
from graft.options.resolve import convert
from graft.options.saved import SAVED_OPTIONS
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file, save_file
from tiny_tokenizer import SPECIAL_TOKENS, write_tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

pytestmark = pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|save_embedding_layers)")

# The tiny tokenizer's size, which leaves the embedding no spare row.
SIZE = 264
START, END = (SPECIAL_TOKENS.index(token) for token in ("<|start|>", "<|end|>"))
CHAT = [{"role": "user", "content": "Tide <tide>?"}, {"role": "assistant", "content": "High."}]
STEPS = ("--max-steps", 3, "--learning-rate", 0.02, "--dtype", "float32")


@pytest.fixture(autouse=True)
def _without_workers(monkeypatch):
    """This process has imported what a worker would take seconds to."""
    for module in ("model.conversion", "model.export_cache", "data.prepare"):
        monkeypatch.setattr(f"graft.{module}.call_in_worker", lambda work, *values: work(*values))


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """Their tokenizers have no template."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "vocab_size": SIZE, "initializer_range": 0.2}
    folders = {}
    # Phi's head has a bias.
    for name, model_type in (("tied", "llama"), ("untied", "phi")):
        config = AutoConfig.for_model(
            model_type, tie_word_embeddings=name == "tied", bos_token_id=0, eos_token_id=1, **sizes
        )
        torch.manual_seed(0)
        folders[name] = tmp_path_factory.mktemp(name)
        AutoModelForCausalLM.from_config(config).save_pretrained(folders[name])
        write_tokenizer(folders[name], template=None)
    return folders


@pytest.fixture
def data(jsonl):
    return jsonl({"messages": CHAT})


@pytest.fixture
def train(graft, data, tmp_path):
    def run(model, *options, output="out"):
        files = ("--model", model, "--data", data, "--output-dir", tmp_path / output)
        result = graft("train", *files, *STEPS, *options)
        assert result.status == 0, result.err
        return tmp_path / output

    return run


def trained_ids(adapter):
    return json.loads((adapter / "adapter_config.json").read_text()).get("trainable_token_indices")


@torch.no_grad()
def answer_loss(network, folder):
    """From the saved tokenizer alone: the answer's five letters, and its end token."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.apply_chat_template(CHAT, return_tensors="pt", return_dict=True)["input_ids"]
    assert tokenizer.decode(ids[0, -7:]) == "High.<|im_end|>\n"
    logits = network.eval()(ids).logits
    return pytest.approx(
        torch.nn.functional.cross_entropy(logits[0, -8:-2], ids[0, -7:-1]).item(), 1e-4
    )


@pytest.mark.parametrize("kind", ["tied", "untied"])
def test_missing_markers_are_added_and_learnt(bases, train, data, tmp_path, kind):
    options = ("--chat-template", "chatml", "--add-special-tokens", "<tide>", "--save-steps", 3)
    adapter, merged = train(bases[kind], *options), tmp_path / "merged"
    ids = [SIZE, SIZE + 1, SIZE + 2]
    by_module = {"lm_head": ids, "model.embed_tokens": ids}
    assert trained_ids(adapter) == (ids if kind == "tied" else by_module)
    (shown,) = api.tokenize(model=bases[kind], data=data, chat_template="chatml")
    assert shown.input_ids[0] == SIZE

    expected = answer_loss(AutoPeftModelForCausalLM.from_pretrained(adapter), adapter)
    for result in (adapter, adapter / "checkpoint-3"):
        assert api.evaluate(model=bases[kind], adapter=result, data=data).loss == expected
    api.merge(model=bases[kind], adapter=adapter, output_dir=merged)
    network = AutoModelForCausalLM.from_pretrained(merged)
    assert answer_loss(network, merged) == expected.expected
    assert network.config.vocab_size == SIZE + 3
    assert SIZE + 2 in network.generation_config.eos_token_id
    assert torch.dist(*network.lm_head.weight[-2:]) > 0.01


def test_new_rows_start_as_transformers_starts_them(bases, train):
    adapter = train(bases["untied"], "--chat-template", "chatml", "--tp", 2)
    network = AutoModelForCausalLM.from_pretrained(bases["untied"])
    network.resize_token_embeddings(SIZE + 2)
    first = json.loads((adapter / "metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] == answer_loss(network, adapter)


def test_a_full_fine_tune_grows(bases, train, data):
    model = train(bases["untied"], "--chat-template", "chatml", "--full-finetune")
    network = AutoModelForCausalLM.from_pretrained(model)
    assert network.lm_head.bias.shape == (SIZE + 2,)
    assert api.evaluate(model=model, data=data).loss == answer_loss(network, model)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--modules-to-save", "lm_head"), None),
        (("--lora-target-modules", "q_proj,embed_tokens"), {"lm_head": [SIZE, SIZE + 1]}),
    ],
)
def test_a_module_that_is_trained_otherwise_gets_no_rows(bases, train, data, options, expected):
    adapter = train(bases["tied"], "--chat-template", "chatml", *options)
    assert trained_ids(adapter) == expected
    expected = answer_loss(AutoPeftModelForCausalLM.from_pretrained(adapter), adapter)
    assert api.evaluate(adapter=adapter, data=data).loss == expected


def test_a_run_resumes_and_goes_on_with_its_tokens(bases, train, graft, data, tmp_path):
    options = ("--chat-template", "chatml", "--quant", "nf4", "--quant-embeddings")
    whole = train(bases["tied"], *options, "--save-steps", 2)
    resume = (*options, "--resume-from-checkpoint", whole / "checkpoint-2")
    resumed = train(bases["tied"], *resume, output="resumed")
    weights = "adapter_model.safetensors"
    assert (resumed / weights).read_bytes() == (whole / weights).read_bytes()

    files = ("--model", bases["tied"], "--data", data, "--output-dir", tmp_path / "other")
    for change in (("--trainable-token-indices", "none"), ("--add-special-tokens", "<tide>")):
        assert graft("train", *files, *STEPS, *resume, *change).is_refusal("resume", change[0])
    more = ("--init-adapter", whole, "--add-special-tokens", "<tide>")
    assert graft("train", *files, *more).is_refusal("other tokens than <tide>")

    further = train(bases["tied"], "--init-adapter", whole, output="further")
    first = json.loads((further / "metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] == pytest.approx(api.evaluate(adapter=whole, data=data).loss, rel=1e-5)


def test_a_run_from_before_tokens_were_added_keeps_its_own(bases, train, data):
    options = ("--chat-template", "chatml")
    whole = train(bases["tied"], *options, "--trainable-token-indices", "none", "--save-steps", 2)
    assert trained_ids(whole) is None
    assert len(AutoTokenizer.from_pretrained(whole)) == SIZE
    saved = json.loads((whole / SAVED_OPTIONS).read_text())["options"]
    assert saved["add_special_tokens"] == []
    resume = ("--resume-from-checkpoint", whole / "checkpoint-2")
    assert trained_ids(train(bases["tied"], *options, *resume, output="resumed")) is None

    further = train(bases["tied"], *options, "--init-adapter", whole, output="further")
    first = json.loads((further / "metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] == pytest.approx(api.evaluate(adapter=whole, data=data).loss, rel=1e-5)
    assert trained_ids(further) is None


def test_an_adapter_gains_the_markers_of_another_template(bases, train):
    plain = train(bases["tied"], "--chat-template", "plain")
    options = ("--init-adapter", plain, "--chat-template", "chatml")
    further = train(bases["tied"], *options, "--save-steps", 2, output="further")
    assert trained_ids(further) == [SIZE, SIZE + 1]
    resume = ("--resume-from-checkpoint", further / "checkpoint-2")
    resumed = train(bases["tied"], *options, *resume, output="resumed")
    again = train(bases["tied"], "--init-adapter", further, *options[2:], output="again")
    assert trained_ids(again) == [SIZE, SIZE + 1]
    weights = "adapter_model.safetensors"
    assert (resumed / weights).read_bytes() == (further / weights).read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [((), "has no chat template"), (("--eos-token", "<ebb>"), "is not a token")],
)
def test_errors_do_not_name_the_cached_copy_of_a_tokenizer(graft, bases, data, options, cause):
    files = ("--model", bases["tied"], "--data", data)
    result = graft("data", *files, "--add-special-tokens", "<tide>", *options)
    assert result.is_refusal(cause)
    assert "converted" not in result.err


@pytest.mark.parametrize("fault", ["none", "twin", "vanished"])
def test_the_weights_show_which_of_its_own_markers_a_model_never_learnt(
    bases, train, tmp_path, fault
):
    model = write_tokenizer(shutil.copytree(bases["tied"], tmp_path / "model"))
    tensors = load_file(model / "model.safetensors")
    table = tensors["model.embed_tokens.weight"]
    # The template does not write the token after END.
    table[END] = {"none": table[END], "twin": 1.01 * table[END + 1], "vanished": 1e-9}[fault]
    save_file(tensors, model / "model.safetensors", {"format": "pt"})
    assert trained_ids(train(model)) == (None if fault == "none" else [END])


def test_markers_that_only_a_new_template_has_are_trained(bases, train, llama):
    assert trained_ids(train(bases["tied"], "--chat-template", llama)) == [START, END]
    assert trained_ids(train(bases["tied"], "--chat-template", "plain", output="plain")) is None


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("7,3", "7,3"),
        (["7", "3"], "7,3"),
        ([7, 3], "7,3"),
        ("[7, 3]", "7,3"),
        (7, "7"),
        (["lm_head=4", "wte=7,3"], "lm_head=4;wte=7,3"),
        ("wte=7,3,lm_head=4", "lm_head=4;wte=7,3"),
        ({"wte": [7, 3]}, "wte=7,3"),
        ("none", ""),
        ("auto", None),
    ],
)
def test_indices_have_several_spellings(value, expected):
    assert convert("trainable_token_indices", value) == expected


@pytest.mark.parametrize(
    "value", ["1,1", "-1", "a", "wte=", {"a;b": [1]}, [1.5], list(range(9000))]
)
def test_bad_indices_are_refused(value):
    with pytest.raises(InputError, match="different token ids"):
        convert("trainable_token_indices", value)


def test_a_bf16_model_grows_and_can_end_on_a_new_token(bases, train, data, tmp_path):
    """The new rows are held in bf16 too, and the trained ones must replace exactly those."""
    model = shutil.copytree(bases["tied"], tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    # With a mean far from zero, its rounding shows.
    tensors["model.embed_tokens.weight"] += 1
    narrow = {key: it.bfloat16() for key, it in tensors.items()}
    save_file(narrow, model / "model.safetensors", {"format": "pt"})
    end = ("--add-special-tokens", "<|im_end|>", "--eos-token", "<|im_end|>")
    adapter = train(model, "--chat-template", "chatml", *end)
    assert AutoTokenizer.from_pretrained(adapter).eos_token_id == SIZE
    expected = answer_loss(AutoPeftModelForCausalLM.from_pretrained(adapter), adapter)
    assert api.evaluate(adapter=adapter, data=data).loss == expected


def test_transformers_loads_the_trained_rows_by_itself(bases, train, llama):
    adapter = train(bases["tied"], "--chat-template", llama)
    ids = torch.tensor([[START, 50, END]])
    expected = AutoPeftModelForCausalLM.from_pretrained(adapter)(ids).logits
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(adapter)(ids).logits, expected)
