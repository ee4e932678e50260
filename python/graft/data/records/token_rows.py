"""Rows that are tokenized already, with the masks and boundaries that come beside `input_ids`."""

from itertools import accumulate, pairwise

from graft.data.records.fields import Fields
from graft.data.records.marks import is_on
from graft.data.row import IGNORED, Row
from graft.errors import InputError

# TRL's, Transformers', LLaMA-Factory's and ms-swift's.
_LOSS_MASKS = (
    "completion_mask",
    "assistant_masks",
    "assistant_tokens_mask",
    "loss_mask",
    "loss_weights",
    "loss_scale",
)
_REFUSED = {
    "shift_labels": "give labels, unshifted",
    **dict.fromkeys(("cu_seqlens", "cu_seq_lens_q", "cu_seq_lens_k"), "give seq_lengths"),
}
# So many labels do not equal the next id, and differ from their own, by chance.
_SIGNS_OF_A_SHIFT = 8


def token_rows(fields: Fields) -> list[Row]:
    """One for each document that was packed into the row, so that none attends to another."""
    for name in fields.filled(_REFUSED):
        raise InputError(f"Graft does not read {name}; {_REFUSED[name]} in its place")
    input_ids = _integers(fields, "input_ids", None)
    length = len(input_ids)
    labels = _integers(fields, "labels", length) or input_ids
    if labels is not input_ids and _are_shifted(labels, input_ids):
        raise InputError(
            "each of the labels is the next token's id, but Graft shifts them itself; give each "
            "token's own id, or leave the labels out"
        )
    # Masks say by position what is padding or context. A token's value never does.
    for name in fields.filled(_LOSS_MASKS):
        mask = _list(fields, name, length)
        kept = {value: is_on(value, f"an entry of {name}") for value in set(map(str, mask))}
        labels = [
            it if kept[str(value)] else IGNORED for it, value in zip(labels, mask, strict=True)
        ]
    if any(_integers(fields, "token_type_ids", length)):
        raise InputError("Graft does not give the model token_type_ids; remove the column")
    if not fields.filled(("attention_mask", "seq_lengths", "position_ids")):
        return [Row(input_ids, labels)]
    return [
        Row([input_ids[i] for i in document], [labels[i] for i in document])
        for document in _documents(fields, length)
    ]


def _are_shifted(labels: list[int], input_ids: list[int]) -> bool:
    signs = 0
    for label, (own, following) in zip(labels, pairwise(input_ids), strict=False):
        if label not in (following, IGNORED):
            return False
        signs += label == following != own
    return signs >= _SIGNS_OF_A_SHIFT


def _documents(fields: Fields, length: int) -> list[list[int]]:
    """The indices of each one's tokens, without padding."""
    mask = _integers(fields, "attention_mask", length) or [1] * length
    real = [index for index, number in enumerate(mask) if number]
    positions = _integers(fields, "position_ids", length)
    starts = _packed_starts(fields, real, length)
    # Axolotl and LLaMA-Factory number a pack's documents in the mask.
    starts |= {index for before, index in pairwise(real) if mask[before] != mask[index]}
    starts |= {index for index in real if positions and positions[index] == 0}

    documents: list[list[int]] = [[]]
    for index in real:
        if index in starts and documents[-1]:
            documents.append([])
        if positions and positions[index] != len(documents[-1]):
            raise InputError(
                f"position_ids[{index}] is {positions[index]}, but Graft counts each document's "
                f"positions from 0, and would make it {len(documents[-1])}; remove the column"
            )
        documents[-1].append(index)
    return documents


def _packed_starts(fields: Fields, real: list[int], length: int) -> set[int]:
    lengths = _integers(fields, "seq_lengths", None)
    if not lengths:
        return set()
    if min(lengths) < 1 or sum(lengths) not in (length, len(real)):
        raise InputError(
            f"seq_lengths must be positive and add up to the {length} tokens of input_ids, but is "
            f"{lengths!r:.40}"
        )
    # They may count the padding, or not.
    counted = range(length) if sum(lengths) == length else real
    unpadded = set(real)
    starts = set()
    for start, end in pairwise([0, *accumulate(lengths)]):
        starts.add(next((index for index in counted[start:end] if index in unpadded), 0))
    return starts


def _integers(fields: Fields, name: str, length: int | None) -> list[int]:
    values = _list(fields, name, length)
    if not set(map(type, values)) <= {int}:
        wrong = next(value for value in values if type(value) is not int)
        raise InputError(f"{name} must be a list of integers, but holds {wrong!r:.40}")
    return values


def _list(fields: Fields, name: str, length: int | None) -> list[int]:
    values = fields.structure(name)
    if values is None:
        return []
    if not isinstance(values, list):
        raise InputError(f"{name} must be a list of integers, not {values!r:.40}")
    if length is not None and len(values) != length:
        raise InputError(f"{name} has {len(values)} entries, but input_ids has {length}")
    return values
