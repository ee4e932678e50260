"""Prints each result as it comes, and keeps a folder up to date with all of them."""

import hashlib
import json
import shutil
import textwrap
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from gpu_check.step import Result, Status, Step

# So that a terminal which keeps only the end of the output still shows the first steps.
_MAX_LINE_CHARACTERS = 200
_MAX_FAILURE_CHARACTERS = 700


class Report:
    """`history` keeps results and logs from call to call. `folder` is for the reader.

    That has only three files when no step is running, so that it is easy to carry home.
    """

    def __init__(self, history: Path, folder: Path) -> None:
        self._history, self._folder = history, folder
        for path in (history, folder):
            path.mkdir(parents=True, exist_ok=True)
        # The last result of each step that has ever been started.
        self.results: dict[str, Result] = {}
        self._this_call: dict[Step, Result] = {}
        if (saved := history / "results.json").exists():
            for name, entry in json.loads(saved.read_text()).items():
                del entry["is_from_this_call"]
                self.results[name] = Result(**entry | {"status": Status(entry["status"])})

    def latest(self, name: str) -> Result:
        """Unlike `results`, this knows of a step that this call could not start."""
        this_call = {step.title: result for step, result in self._this_call.items()}
        return (self.results | this_call)[name]

    def begin(self, step: Step) -> Path:
        """Returns the step's log, which can be read while it grows."""
        self.results[step.title] = self._this_call[step] = Result("", Status.RUNNING)
        self._kept_log(step.title).unlink(missing_ok=True)
        self._live_log(step).write_text("")
        self._save()
        return self._live_log(step)

    def finish(self, step: Step, result: Result) -> None:
        shutil.move(self._live_log(step), self._kept_log(step.title))
        self.results[step.title] = result
        self._announce(step, result)

    def refuse(self, step: Step, result: Result) -> None:
        """For a step that was not started. What an earlier call found for it stays."""
        if step.title not in self.results or self.results[step.title].status == Status.NOT_RUN:
            self.results[step.title] = result
        self._announce(step, result)

    def conclude(self) -> bool:
        """Prints the totals. Returns whether all steps of this call are good."""
        counts = Counter(result.status for result in self._this_call.values())
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(f"\n{totals}. The report is in {self._folder}", flush=True)
        left = [step.name for step, result in self._this_call.items() if not result.is_good]
        if left:
            print("To try again: --steps", *left, flush=True)
        return not left

    def _announce(self, step: Step, result: Result) -> None:
        self._this_call[step] = result
        print(_format(step.title, result, is_brief=True), flush=True)
        self._save()

    def _save(self) -> None:
        entries, summaries, logs = {}, [], []
        for title, result in self.results.items():
            is_new = any(result is it for it in self._this_call.values())
            entries[title] = asdict(result) | {"is_from_this_call": is_new}
            summaries.append(_format(title if is_new else f"{title} (earlier)", result) + "\n")
            if (log := self._kept_log(title)).exists():
                logs.append(f"==== {title}: {result.status}\n{log.read_text(errors='replace')}\n")
        for folder in (self._history, self._folder):
            _replace(folder / "results.json", json.dumps(entries, indent=1) + "\n")
        _replace(self._folder / "summary.txt", "".join(summaries))
        _replace(self._folder / "log.txt", "".join(logs))

    def _live_log(self, step: Step) -> Path:
        return self._folder / f"running-{step.name}.txt"

    def _kept_log(self, title: str) -> Path:
        # A title may hold a long filter.
        return self._history / f"{hashlib.sha256(title.encode()).hexdigest()[:16]}.txt"


def _format(name: str, result: Result, is_brief: bool = False) -> str:
    line, details = result.line, result.details
    if is_brief:
        line = line[:_MAX_LINE_CHARACTERS]
        details = details[:_MAX_FAILURE_CHARACTERS] if result.status == Status.FAIL else details
    text = f"{name:<31} {result.status:<7}{result.seconds:>4.0f} s  {line}"
    return f"{text}\n{textwrap.indent(details, '    ')}" if details else text


def _replace(path: Path, text: str) -> None:
    """Atomically, since the check may be killed at any moment."""
    staged = path.with_suffix(".new")
    staged.write_text(text)
    staged.replace(path)
