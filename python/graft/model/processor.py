"""The chat template that a multimodal model may keep in its processor's files."""

from pathlib import Path

from graft.support.files import read_json_object, write_json

PROCESSOR_CONFIG = "processor_config.json"
PROCESSOR_TEMPLATE = "chat_template.json"
_KEY = "chat_template"


def processor_template(folder: Path) -> str | None:
    """A tokenizer reads neither of these files."""
    paths = (folder / name for name in (PROCESSOR_CONFIG, PROCESSOR_TEMPLATE))
    templates = (read_json_object(path).get(_KEY) for path in paths if path.is_file())
    return next((it for it in templates if isinstance(it, str) and it), None)


def remove_processor_template(folder: Path) -> None:
    """A processor would prefer it to the tokenizer's."""
    (folder / PROCESSOR_TEMPLATE).unlink(missing_ok=True)
    if (path := folder / PROCESSOR_CONFIG).is_file():
        config = read_json_object(path)
        if config.pop(_KEY, None) is not None:
            write_json(path, config)
