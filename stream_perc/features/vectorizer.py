"""The compiled loop that turns cells into rows, and numbers each field and feature when it first comes."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Ints, Longs, Rows
from stream_perc.core.examples import HASHED, LEVEL, NUMBER, WORD
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.cells import CATEGORY, DATE, MISSING_MARKER, PERSONAL, SENTENCE, UUID, Cells
from stream_perc.decode.name_table import (
    FREE,
    SEED,
    SIZE,
    TEXT_SIZE,
    NameTable,
    add,
    find,
    finish_hash,
    hash_byte,
    hash_bytes,
    itoa,
    name_of,
)
from stream_perc.decode.rejections import MAX_NAME
from stream_perc.decode.tape import copy_bytes
from stream_perc.features.field_stats import (
    DATES,
    LEVELS,
    NEEDS_REPEAT,
    NUMERIC,
    QUANTITY,
    REPEATS,
    TEXT,
    TIMESTAMP,
    count_held_level,
    count_new_level,
    count_presence,
    track_number,
)
from stream_perc.features.runs import encode_run
from stream_perc.features.sparse_accumulator import SparseAccumulator, accumulate, flush
from stream_perc.features.tokenizer import split
from stream_perc.features.vocabulary_arrays import (
    SEEN_ONCE_SLOTS,
    UNRESOLVED,
    VectorizerInput,
    VocabularyArrays,
)

BUCKETS = 1 << 18
"""Past the cap, a new name shares one of at most this many features, named `#0`, `#1` and so on."""
MAX_VALUE_BYTES = 200
"""A level or a word is cut to this many bytes."""
MAX_FEATURE_BYTES = MAX_NAME + 1 + MAX_VALUE_BYTES

_EQUALS, _COLON, _HASH = b"=:#"
_INDEX_BITS = 22
"""The low bits of a sort key hold a position in the queue, which no record within the limits can exceed."""


@noalloc_kernel
def encode(vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, rows: Rows, first: int) -> int:
    """Make the rows from `first` on. Returns the one that there might be no room for, or their count."""
    features, fields, limits, i = vocab.features, vocab.fields, batch.fill_limits, first
    while i < len(batch.which):
        i = encode_run(vocab, cells, batch, rows, i)
        is_full = _exceeds(features, limits[0], limits[1]) or _exceeds(fields, limits[2], limits[3])
        if i == len(batch.which) or is_full:
            break
        _find_fields(vocab, cells, batch, batch.which[i])
        count = _encode_numbers(vocab, cells, batch, i)
        count = _encode_strings(vocab, cells, batch, i, count)
        if count:
            _add_features(vocab, cells.fields, batch, count)
        rows.indptr[i + 1] = flush(batch.row, features.used[SIZE], rows, rows.indptr[i])
        i += 1
    return i


@inline_subroutine
def _exceeds(names: NameTable, count: int, size: int) -> bool:
    return bool(names.used[SIZE] - names.used[FREE] > count or names.used[TEXT_SIZE] > size)


@inline_subroutine
def _find_fields(vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, event: int) -> None:
    count, hashes = 0, cells.fields.hashes
    for k in range(cells.numbers.start[event], cells.numbers.end[event]):
        count = _find_field(vocab.fields, hashes, batch, cells.numbers.field[unsigned(k)], count)
    for k in range(cells.bounds[event], cells.bounds[event + 1]):
        count = _find_field(vocab.fields, hashes, batch, cells.strings[unsigned(k)]["field"], count)
    if count:
        _sort(batch.order, count)
    for k in range(count):
        field = batch.new[batch.order[k] & (1 << _INDEX_BITS) - 1]["field"]
        if not _exceeds(vocab.fields, batch.cap - 1, batch.cap_bytes):
            name = name_of(cells.fields, field)
            batch.stats_index[field] = add(vocab.fields, hashes[field], name, 0, name[:0]) + 1


@inline_subroutine
def _find_field(fields: NameTable, hashes: Longs, batch: VectorizerInput, field: int, count: int) -> int:
    """Look one of the batch's fields up, and queue it if it is new. Returns how many are queued."""
    if batch.stats_index[unsigned(field)] == UNRESOLVED:
        batch.stats_index[field] = find(fields, hashes[field]) + 1
        if batch.stats_index[field] == 0 and batch.grow:
            return _queue(batch, count, hashes[field], field, NUMBER, 0.0)
    return count


@inline_subroutine
def _encode_numbers(vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, i: int) -> int:
    """Put an event's numbers in the row, and queue those with new names. Returns how many are queued."""
    numbers, event, label, count = cells.numbers, batch.which[i], batch.labels[i], 0
    # In a loop of its own, the cache misses for rare fields' statistics overlap.
    for k in range(numbers.start[event], numbers.end[event]):
        index = batch.stats_index[unsigned(numbers.field[unsigned(k)])]
        if batch.grow and index > 0:
            count_presence(vocab.stats[unsigned(index)], label)
    for k in range(numbers.start[event], numbers.end[event]):
        field, value = numbers.field[unsigned(k)], numbers.value[unsigned(k)]
        index = batch.stats_index[unsigned(field)]
        stats, update = vocab.stats[unsigned(index)], batch.grow and index > 0
        if stats["flags"] & QUANTITY != QUANTITY:
            stats["flags"] |= NUMERIC if update else 0
            if stats["flags"] & TIMESTAMP or (update and not track_number(stats, value)):
                continue
        feature = stats["feature"] - 1
        if feature < 0:
            feature = find(vocab.features, cells.fields.hashes[field])
            stats["feature"] = feature + 1 if update else 0
        if feature >= 0:
            accumulate(batch.row, feature, value)
        else:
            count = _queue(batch, count, cells.fields.hashes[field], field, NUMBER, value)
    return count


@inline_kernel
def _encode_strings(vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, i: int, count: int) -> int:
    """The same for its levels and words, after `count` that are queued already."""
    event, text_end, previous = batch.which[i], 0, -1
    for k in range(cells.bounds[event], cells.bounds[event + 1]):
        cell = cells.strings[unsigned(k)]
        kind, index = cell["kind"], batch.stats_index[unsigned(cell["field"])]
        stats, update = vocab.stats[unsigned(index)], batch.grow and index > 0
        if (kind == MISSING_MARKER) & (stats["flags"] & NUMERIC != 0):
            continue
        is_text = _is_text(kind, stats)
        if update:
            if cell["field"] != previous:
                count_presence(stats, batch.labels[i])
            stats["flags"] |= DATES if kind == DATE else TEXT if is_text else LEVELS
            stats["strings"] += 1
        previous, level = cell["field"], batch.levels[unsigned(cell["first"])]
        if level != UNRESOLVED and not is_text:
            _accumulate_string(batch.row, level, stats, update)
        elif kind != DATE:
            count, text_end = _encode_string(vocab, cells, batch, cell, count, text_end)
    return count


@inline_subroutine
def _is_text(kind: int, stats: Any) -> bool:
    return bool((kind == SENTENCE) | ((kind != CATEGORY) & (stats["flags"] & TEXT != 0)))


@inline_subroutine
def _accumulate_string(row: SparseAccumulator, feature: int, stats: Any, update: bool) -> None:
    accumulate(row, feature, 1.0)
    if update:
        stats["new_streak"] = 0


@inline_subroutine
def _encode_string(
    vocab: VocabularyArrays, cells: Cells, batch: VectorizerInput, cell: Any, count: int, at: int
) -> tuple[int, int]:
    """One string's level or words, put in the tokenizer's text at `at`. Returns `count` and `at`, updated."""
    tokenizer, kind, index = batch.tokenizer, cell["kind"], batch.stats_index[cell["field"]]
    stats, update = vocab.stats[index], batch.grow and index > 0
    is_text = _is_text(kind, stats)
    text, parts = cells.text[cell["start"] : np.int64(cell["start"]) + cell["length"]], 1
    if is_text or kind == PERSONAL:
        parts = split(tokenizer, text, at, not is_text)
    else:
        tokenizer.ends[0], tokenizer.ends[1] = at, copy_bytes(text, tokenizer.text, at)
    prefix = hash_byte(cells.fields.hashes[cell["field"]], _COLON if is_text else _EQUALS)
    for part in range(parts):
        start, end = tokenizer.ends[part], tokenizer.ends[part + 1]
        if end - start > MAX_VALUE_BYTES:
            end = start + MAX_VALUE_BYTES
            while tokenizer.text[end] & 0xC0 == 0x80:
                end -= 1
        code = hash_bytes(prefix, tokenizer.text[start:end])
        feature = find(vocab.features, code)
        if feature >= 0:
            _accumulate_string(batch.row, feature, stats, update)
            if parts == 1 and not is_text:
                batch.levels[cell["first"]] = feature
        else:
            new = batch.new[count]
            count = _queue(batch, count, code, cell["field"], WORD if is_text else LEVEL, 1.0)
            new["start"], new["end"], new["may_be_id"] = start, end, not is_text and kind != CATEGORY
            held = stats["flags"] & NEEDS_REPEAT != 0 or (kind == UUID and stats["flags"] & REPEATS == 0)
            new["needs_repeat"] = new["may_be_id"] and held
    return count, tokenizer.ends[parts]


@inline_subroutine
def _queue(batch: VectorizerInput, count: int, code: int, field: int, kind: int, value: float) -> int:
    new = batch.new[count]
    new["code"], new["field"], new["kind"], new["value"] = code, field, kind, value
    new["start"], new["end"], new["may_be_id"], new["needs_repeat"] = 0, 0, False, False
    # The hash sets the order in which an event's new names are numbered, since key order must not.
    batch.order[count] = hash_byte(code, code >> 32) >> _INDEX_BITS << _INDEX_BITS | count
    return count + 1


@subroutine
def _add_features(vocab: VocabularyArrays, fields: NameTable, batch: VectorizerInput, count: int) -> None:
    """Number or hash the queued names, and put them in the row. A possible id waits until it repeats."""
    features, text, previous = vocab.features, batch.tokenizer.text, SEED
    _sort(batch.order, count)
    for k in range(count):
        new = batch.new[batch.order[k] & (1 << _INDEX_BITS) - 1]
        index, code, kind = batch.stats_index[new["field"]], new["code"], new["kind"]
        repeated, previous = k > 0 and code == previous, code
        if repeated and kind != NUMBER:
            continue
        update, stats = batch.grow and index > 0, vocab.stats[index]
        first_time = new["needs_repeat"] and not _seen_before(vocab.seen_once, code, batch.grow)
        if update and new["may_be_id"]:
            stats["new_strings"] += first_time or not new["needs_repeat"]
            if new["needs_repeat"]:
                count_held_level(stats, not first_time)
            else:
                count_new_level(stats)
        if first_time:
            continue
        head, tail = name_of(fields, new["field"]), text[new["start"] : new["end"]]
        separator = 0 if kind == NUMBER else _COLON if kind == WORD else _EQUALS
        if find(features, code) < 0 and _exceeds(features, batch.cap - 1, batch.cap_bytes):
            head, separator, kind = head[:0], _HASH, HASHED
            tail = itoa(finish_hash(code) % batch.buckets, text)
            code = hash_bytes(hash_byte(SEED, _HASH), tail)
        feature = find(features, code)
        if feature < 0 and batch.grow:
            feature = add(features, code, head, separator, tail)
            vocab.kinds[feature] = kind
        if feature >= 0:
            accumulate(batch.row, feature, new["value"])


@inline_subroutine
def _seen_before(seen_once: Ints, code: int, record: bool) -> bool:
    slot, check = finish_hash(code) % SEEN_ONCE_SLOTS, finish_hash(hash_byte(code, 1)) | 1
    seen = bool(seen_once[slot] == check)
    if record:
        seen_once[slot] = check
    return seen


@subroutine
def _sort(keys: Longs, count: int) -> None:
    """Shell's sort, since a kernel without allocation cannot call numpy's."""
    gap = count
    while gap > 1:
        gap = gap * 5 // 11 | 1
        for k in range(gap, count):
            key, at = keys[k], k
            while at >= gap and keys[at - gap] > key:
                keys[at] = keys[at - gap]
                at -= gap
            keys[at] = key
