"""The settings of a model's config that Graft changes in its results."""

from typing import Any

TIE = "tie_word_embeddings"
DTYPE_KEYS = ("dtype", "torch_dtype")


def config_parts(config: dict[str, Any]) -> list[dict[str, Any]]:
    """A model with other modalities has its language model's settings in a part of their own."""
    text_config = config.get("text_config")
    return [config, text_config] if isinstance(text_config, dict) else [config]


def untie(config: dict[str, Any]) -> None:
    for part in config_parts(config):
        part[TIE] = False


def set_vocabulary(config: dict[str, Any], size: int | None) -> None:
    """None leaves it as it is."""
    if size is None:
        return
    parts = config_parts(config)
    parts[-1]["vocab_size"] = size
    for part in parts:
        # Every table that tokens are looked up in has grown, as those for each layer have.
        part |= {key: size for key in part if key.startswith("vocab_size")}


def set_dtype(config: dict[str, Any], dtype: str) -> None:
    """Transformers loads weights in this type, whichever the files hold."""
    towers = (it for it in config.values() if isinstance(it, dict) and it.keys() & DTYPE_KEYS)
    for part in (*config_parts(config), *towers):
        keys = [key for key in DTYPE_KEYS if key in part] or DTYPE_KEYS[:1]
        part |= dict.fromkeys(keys, dtype)
