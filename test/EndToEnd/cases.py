"""What the tests of many models are parametrized with."""

import pytest

WAYS = {
    "lora": {},
    "nf4": {"quant": "nf4"},
    "full": {"targets": None},
    "tp2-pp2": {"tp": 2, "pp": 2},
}


def some(*always, of):
    """All of the names, of which only those in `always` run without `--exhaustive`."""
    return [it if it in always else pytest.param(it, marks=pytest.mark.exhaustive) for it in of]


def some_values(*always, of):
    """As `some`, for a test that takes what each name stands for."""
    return [
        pytest.param(value, id=name, marks=() if name in always else pytest.mark.exhaustive)
        for name, value in of.items()
    ]
