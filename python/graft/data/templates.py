"""What `--chat-template` names: a built-in template, a file, a model, or a template's own text."""

from pathlib import Path

from graft.errors import InputError
from graft.model.folder import TEMPLATE_FILE
from graft.model.location import find_model
from graft.model.processor import processor_template
from graft.support.files import read_json_object, read_text

_REFUSE_TOOLS = (
    "{% if tools or messages | selectattr('tool_calls') | list %}"
    "{{ raise_exception('it has no form for tools') }}{% endif %}"
)
_BUILT_IN = {
    "chatml": _REFUSE_TOOLS
    + (
        "{% for message in messages %}"
        "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
        "{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
    ),
    # For base models: it needs no token that they lack, and ends an answer with their end token.
    "plain": _REFUSE_TOOLS
    + (
        "{{ bos_token or '' }}{% for message in messages %}"
        "{{ message.role | capitalize + ':\\n' + message.content }}"
        "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}"
        "{% endfor %}"
        "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
    ),
}


def template_text(name: str) -> str:
    if _is_template(name):
        return name
    if name.lower() in _BUILT_IN:
        return _BUILT_IN[name.lower()]
    path = Path(name).expanduser()
    is_hub_name = name.count("/") == 1 and not path.parent.exists() and "jinja" not in path.suffix
    if path.is_file():
        text = _from_config(path) if path.suffix == ".json" else read_text(path)
    elif path.is_dir() or is_hub_name:
        text = _from_model(find_model(name, weights=False))
    else:
        raise InputError(
            f"--chat-template {name} is not a file, a model or one of {', '.join(_BUILT_IN)}"
        )
    if not _is_template(text):
        raise InputError(f"--chat-template {name} holds no Jinja template")
    return text


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def _from_model(folder: Path) -> str:
    if (folder / TEMPLATE_FILE).exists():
        return read_text(folder / TEMPLATE_FILE)
    config = folder / "tokenizer_config.json"
    return processor_template(folder) or (_from_config(config) if config.exists() else "")


def _from_config(path: Path) -> str:
    template = read_json_object(path).get("chat_template")
    if isinstance(template, list):
        named = (entry for entry in template if isinstance(entry, dict))
        template = next((it.get("template") for it in named if it.get("name") == "default"), None)
    return template if isinstance(template, str) else ""
