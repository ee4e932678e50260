"""Passes a run to the planner in lib/Planner, and words its answer."""
