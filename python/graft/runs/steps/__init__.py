"""The steps of a run, in order: `options`, `model`, `data`, `plan`, `job` and `results`.

Each takes the values of earlier steps, and returns a frozen one. What the model and the data decide
is part of their values, as `settings`, and joins the options once, for the plan.
"""
