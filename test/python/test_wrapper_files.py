"""A multimodal checkpoint's nested config, and its processor's files."""

import json
import shutil

import pytest
import torch
from graft import api
from graft.output import room
from peft import PeftModel
from tiny_tokenizer import CHATML, VOCABULARY, write_tokenizer
from transformers import AutoConfig, AutoModelForMultimodalLM, ProcessorMixin

pytestmark = pytest.mark.filterwarnings("error:.*adapter keys")

CHAT = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]}
# It reads a content only as a list of parts.
IN_PARTS = CHATML.replace(
    "{{ m.content }}",
    "{% for part in m.content | selectattr('type', 'eq', 'text') %}{{ part.text }}{% endfor %}",
)
HOLDERS = ("chat_template.json", "processor_config.json")
QUICK = {"max_steps": 1, "dtype": "float32", "threads": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "head_dim": 8, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    text = {"vocab_size": VOCABULARY, "vocab_size_per_layer_input": VOCABULARY, "eos_token_id": 1}
    text |= {"max_position_embeddings": 64, "global_head_dim": 8, "hidden_size_per_layer_input": 4}
    config = AutoConfig.for_model("gemma4", text_config=sizes | text, vision_config=sizes)
    folder = tmp_path_factory.mktemp("wrapper")
    torch.manual_seed(0)
    AutoModelForMultimodalLM.from_config(config).save_pretrained(folder)
    for name in ("preprocessor_config.json", "video_preprocessor_config.json", HOLDERS[1]):
        (folder / name).write_text(json.dumps({"size": name}))
    return write_tokenizer(folder, template=None)


@pytest.fixture
def wrapper(original, tmp_path):
    def with_template_in(name):
        folder = shutil.copytree(original, tmp_path / "model")
        (folder / name).write_text(json.dumps({"chat_template": IN_PARTS}))
        return folder

    return with_template_in


def processors_template(folder):
    return ProcessorMixin.get_processor_dict(folder)[0]["chat_template"]


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_processors_template_stands_in_for_the_tokenizers(wrapper, llama, jsonl, holder):
    data = jsonl(CHAT)
    rows = list(api.tokenize(model=wrapper(holder), data=data))
    assert rows == list(api.tokenize(model=llama, data=data))


def test_the_text_models_limits_hold_without_an_export(original, graft, jsonl):
    for ids, cause in (([3, VOCABULARY], "vocabulary of 272"), ([3] * 65, "64 positions")):
        data = jsonl({"input_ids": ids})
        assert graft("data", "--model", original, "--data", data).is_refusal(cause)


@pytest.mark.parametrize(("holder", "full_finetune"), [(HOLDERS[0], True), (HOLDERS[1], False)])
def test_a_model_with_new_tokens_and_a_new_template(
    wrapper, jsonl, tmp_path, holder, full_finetune
):
    base, out = wrapper(holder), tmp_path / "out"
    tokens = [f"<new{index}>" for index in range(12)]
    template = CHATML.replace("<|end|>", tokens[-1])
    options = {"add_special_tokens": tokens, "chat_template": template, **QUICK}
    api.train(model=base, data=jsonl(CHAT), output_dir=out, full_finetune=full_finetune, **options)
    (row,) = api.tokenize(
        model=base, data=jsonl(CHAT), add_special_tokens=tokens, chat_template=template
    )
    ids, labels = torch.tensor([row.input_ids]), torch.tensor([row.labels])
    assert ids.max() >= VOCABULARY

    card = {}
    exec((out / "README.md").read_text().split("```python")[1].split("```")[0], card)
    assert isinstance(card["model"], PeftModel) != full_finetune
    trained = {"model": out} if full_finetune else {"adapter": out}
    loss = pytest.approx(api.evaluate(data=jsonl(CHAT), **trained).loss, rel=1e-4)
    assert card["model"](input_ids=ids, labels=labels).loss.item() == loss

    if not full_finetune:
        out = api.merge(adapter=out, output_dir=tmp_path / "merged").output_dir
    network, report = AutoModelForMultimodalLM.from_pretrained(out, output_loading_info=True)
    assert not any(report.values())
    assert network(input_ids=ids, labels=labels).loss.item() == loss
    assert network.config.text_config.eos_token_id == ids.max()
    assert processors_template(out) == template
    for name in ("preprocessor_config.json", "video_preprocessor_config.json"):
        assert (out / name).read_bytes() == (base / name).read_bytes()


def test_the_disk_must_take_the_tower_too(original, graft, jsonl, tmp_path, monkeypatch):
    trained = api.plan(model=original, full_finetune=True).trainable_parameters
    monkeypatch.setattr(room, "free_bytes", lambda folder: 4 * trained + 1000)
    data, out = jsonl({"input_ids": [3, 4]}), tmp_path / "out"
    result = graft(
        "train", "--model", original, "--data", data, "--output-dir", out, "--full-finetune"
    )
    assert result.is_refusal("not enough disk space for the trained weights")
