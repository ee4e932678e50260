"""Stops the clock that chat templates read, so that a run's rows are the same on every day."""

from datetime import date
from functools import lru_cache
from string import ascii_letters

# The function with which a template prints the date.
CLOCK = "strftime_now"

# Transformers lets only plain data into a template, so the function is replaced by a macro.
_MACRO = (
    "{% macro strftime_now(format) %}{% for part in format.split('%%') %}"
    "{% set text = namespace(value=part) %}{% for code, value in graft_date.items() %}"
    "{% set text.value = text.value.replace(code, value) %}{% endfor %}"
    "{{ text.value }}{{ '' if loop.last else '%' }}{% endfor %}{% endmacro %}\n"
)


def with_fixed_date(template: str, day: str | None) -> tuple[str, dict[str, object]]:
    """The template, and the variables with which it takes `day` for today."""
    if day is None or CLOCK not in template:
        return template, {}
    return _MACRO + template, {"graft_date": _fields(day)}


@lru_cache(maxsize=1)
def _fields(day: str) -> dict[str, str]:
    codes = (f"%{flag}{letter}" for flag in ("", "-") for letter in ascii_letters)
    values = {code: date.fromisoformat(day).strftime(code) for code in codes}
    return {code: value for code, value in values.items() if value != code}
