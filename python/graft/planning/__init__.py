"""Chooses a mesh and the settings that fit a memory budget. See docs/internals/cost-models.md."""
