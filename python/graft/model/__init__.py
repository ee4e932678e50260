"""A base model: finding or downloading it, its config and weights, and its exported graph."""

from graft.model.location import find_model

__all__ = ["find_model"]
