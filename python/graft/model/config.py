"""The settings of a model's config that Graft changes in its results."""

from typing import Any

TIE = "tie_word_embeddings"
_DTYPE_KEYS = ("dtype", "torch_dtype")


def config_parts(config: dict[str, Any]) -> list[dict[str, Any]]:
    """A model with other modalities has its language model's settings in a part of their own."""
    text_config = config.get("text_config")
    return [config, text_config] if isinstance(text_config, dict) else [config]


def untie(config: dict[str, Any]) -> None:
    for part in config_parts(config):
        part[TIE] = False


def set_vocabulary(config: dict[str, Any], size: int | None) -> None:
    """None leaves it as it is."""
    parts = config_parts(config)
    for part in parts:
        if size is not None and ("vocab_size" in part or part is parts[-1]):
            part["vocab_size"] = size


def set_dtype(config: dict[str, Any], dtype: str) -> None:
    """Transformers loads weights in this type, whichever the files hold."""
    for part in config_parts(config):
        keys = [key for key in _DTYPE_KEYS if key in part] or _DTYPE_KEYS[:1]
        part |= dict.fromkeys(keys, dtype)
