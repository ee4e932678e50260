"""Turns a source's examples into the rows that a run trains on."""

from collections.abc import Callable, Iterator
from functools import partial

from graft.data.encoding import Draft, draft_example, encode_drafts, size_of
from graft.data.readers.record import Place
from graft.data.records.forms import Unwanted
from graft.data.row import IGNORED, Row
from graft.data.source import DataSource
from graft.data.statistics import Statistics
from graft.data.tokenizer import Tokenizer
from graft.data.tokenizer_use import UseRecorder
from graft.errors import InputError
from graft.model.folder import Limits
from graft.options.kinds import INT32_MAX

# Of a micro-batch, in which a row lies whole.
_MAX_TOKENS = 2**20
# The tokenizer spreads a batch over the cores, and takes some hundred bytes for each character.
_BATCH_ROWS = 256
_BATCH_CHARACTERS = 2**18


def encode_rows(
    source: DataSource,
    tokenizer: Tokenizer,
    limits: Limits,
    statistics: Statistics,
    advance_to: Callable[[float], None],
) -> Iterator[tuple[Row, bool]]:
    """Checked rows, each with whether it was truncated. `statistics` takes the warnings."""
    most = min(limits.max_positions or _MAX_TOKENS, _MAX_TOKENS)
    # One token too many shows that a row has to be refused.
    max_length = min(source.max_length or most + 1, most + 1)
    for batch in _batches(source, tokenizer, statistics, advance_to):
        drafts = [(draft, partial(statistics.note, place)) for place, draft in batch]
        rows = encode_drafts(drafts, tokenizer, max_length)
        for (place, _), whole in zip(batch, rows, strict=True):
            row = whole.truncated(source.max_length) if source.max_length else whole
            try:
                _check_placeholders(whole, limits)
                _check_vocabulary(whole, limits.vocabulary or INT32_MAX)
                _check_length(row, most, limits)
            except InputError as error:
                raise place.error(error) from None

            is_truncated = len(row.input_ids) < len(whole.input_ids)
            if row.supervised_tokens > 0:
                yield row, is_truncated
            else:
                within = f" within --max-length {source.max_length}" if is_truncated else ""
                statistics.drop(place, f"no supervised token{within}")


def _batches(
    source: DataSource,
    tokenizer: Tokenizer,
    statistics: Statistics,
    advance_to: Callable[[float], None],
) -> Iterator[list[tuple[Place, Draft]]]:
    batch, size = [], 0
    recorder = UseRecorder(tokenizer)
    for place, example in source.examples(statistics.note, advance_to):
        if isinstance(example, Unwanted):
            statistics.drop(place, f"a {example.mark} that marks the answer as unwanted")
            continue
        try:
            draft = draft_example(example, tokenizer, partial(statistics.note, place))
        except InputError as error:
            raise place.error(error) from None
        recorder.add(draft)
        batch.append((place, draft))
        size += size_of(draft)
        if len(batch) == _BATCH_ROWS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    statistics.tokenizer_use = recorder.use()
    yield batch


def _check_placeholders(row: Row, limits: Limits) -> None:
    for token, field in limits.placeholders:
        if token in row.input_ids:
            meaning = (
                "it leaves out as it counts positions, and Graft's rows have no padding"
                if field == "pad_token_id"
                else "stands for a tower's output, and Graft trains on text alone"
            )
            raise InputError(f"token {token} is the model's {field}, which {meaning}; remove it")


def _check_vocabulary(row: Row, vocabulary: int) -> None:
    tokens = set(row.input_ids)
    labels = set() if row.labels is row.input_ids else set(row.labels) - {IGNORED}
    for name, values in (("token", tokens), ("label", labels)):
        if values and (min(values) < 0 or max(values) >= vocabulary):
            wrong = min(values) if min(values) < 0 else max(values)
            raise InputError(f"{name} {wrong} is outside the model's vocabulary of {vocabulary}")


def _check_length(row: Row, most: int, limits: Limits) -> None:
    """The end of a text that is far too long was never tokenized."""
    if len(row.input_ids) <= most:
        return
    limit = f"a micro-batch holds {most}"
    if most == limits.max_positions:
        cause = f" ({limits.max_positions_cause})" if limits.max_positions_cause else ""
        limit = f"the model has {most} positions{cause}"
    raise InputError(
        f"the row has at least {len(row.input_ids)} tokens, but {limit}; --max-length {most} "
        "would truncate it"
    )
