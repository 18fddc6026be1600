"""The compiled loop that turns cells into rows, and numbers each field and feature when it first comes."""

from typing import Any

import numpy as np

from stream_perc.core.arrays import Bytes, Ints, Longs, Rows
from stream_perc.core.examples import HASHED, LEVEL, NUMBER, WORD
from stream_perc.core.jit import inline_kernel, inline_subroutine, noalloc_kernel, subroutine
from stream_perc.core.swar import unsigned
from stream_perc.decode.cells import CODE, MARKER, MOMENT, PERSONAL, SENTENCE, UUID, Cells
from stream_perc.decode.name_table import EMPTY, NameTable, add, decimal, extend, find, name_of, spread, step
from stream_perc.decode.rejections import MAX_NAME
from stream_perc.decode.tape import copy_bytes
from stream_perc.features.field_stats import (
    CLOCK,
    DATED,
    LEVELS,
    NUMERIC,
    ORDINARY,
    TEXT,
    WARY,
    note_new_level,
    note_presence,
    watch,
)
from stream_perc.features.runs import like_the_last
from stream_perc.features.sparse_accumulator import SparseAccumulator, drain, gather
from stream_perc.features.tokenizer import Tokenizer, split
from stream_perc.features.vocabulary_arrays import SIGHTINGS, UNSEEN, VectorizerInput, VocabularyArrays

BUCKETS = 1 << 18
"""Past the cap, a new name shares one of at most this many features, named `#0`, `#1` and so on."""
LONGEST_VALUE = 200
"""A level or a word is cut to this many bytes."""
LONGEST_FEATURE = MAX_NAME + 1 + LONGEST_VALUE

_EQUALS, _COLON, _HASH = b"=:#"
_PLACE_BITS = 22


@noalloc_kernel
def encode(
    lexicon: VocabularyArrays,
    cells: Cells,
    task: VectorizerInput,
    speller: Tokenizer,
    row: SparseAccumulator,
    rows: Rows,
    first: int,
) -> int:
    """Make the rows from `first` on. Returns the one that there might be no room for, or their count."""
    features, fields, stops, i = lexicon.features, lexicon.fields, task.stops, first
    while i < len(task.which):
        i = like_the_last(lexicon, cells, task, rows, i)
        if i == len(task.which) or _past(features, stops[0], stops[1]) or _past(fields, stops[2], stops[3]):
            break
        _meet_fields(lexicon, cells, task, task.which[i])
        count = _strings(lexicon, cells, task, speller, row, i, _numbers(lexicon, cells, task, row, i))
        if count:
            _admit(lexicon, cells.fields, task, speller.text, row, count)
        rows.indptr[i + 1] = drain(row, features.used[0], rows, rows.indptr[i])
        i += 1
    return i


@inline_subroutine
def _past(names: NameTable, count: int, size: int) -> bool:
    return bool(names.used[0] > count or names.bounds[names.used[0]] > size)


@inline_subroutine
def _meet_fields(lexicon: VocabularyArrays, cells: Cells, task: VectorizerInput, event: int) -> None:
    count, hashes = 0, cells.fields.hashes
    for k in range(cells.numbers.start[event], cells.numbers.end[event]):
        count = _meet(lexicon.fields, hashes, task, cells.numbers.field[unsigned(k)], count)
    for k in range(cells.bounds[event], cells.bounds[event + 1]):
        count = _meet(lexicon.fields, hashes, task, cells.strings[unsigned(k)]["field"], count)
    if count:
        _sort(task.order, count)
    for k in range(count):
        field = task.new[task.order[k] & (1 << _PLACE_BITS) - 1]["field"]
        if not _past(lexicon.fields, task.cap - 1, task.cap_bytes):
            name = name_of(cells.fields, field)
            task.known[field] = add(lexicon.fields, hashes[field], name, 0, name[:0]) + 1


@inline_subroutine
def _meet(fields: NameTable, hashes: Longs, task: VectorizerInput, field: int, count: int) -> int:
    """Look one of the batch's fields up, and queue it if it is new. Returns `count`, moved on."""
    if task.known[unsigned(field)] == UNSEEN:
        task.known[field] = find(fields, hashes[field]) + 1
        if task.known[field] == 0 and task.grow:
            return _queue(task, count, hashes[field], field, NUMBER, 0.0)
    return count


@inline_subroutine
def _numbers(
    lexicon: VocabularyArrays, cells: Cells, task: VectorizerInput, row: SparseAccumulator, i: int
) -> int:
    """Gather an event's numbers, and queue those under new names. Returns how many are queued."""
    numbers, event, label, count = cells.numbers, task.which[i], task.labels[i], 0
    # In a loop of its own, the facts of rare fields are fetched from memory side by side.
    for k in range(numbers.start[event], numbers.end[event]):
        place = task.known[unsigned(numbers.field[unsigned(k)])]
        if task.grow and place > 0:
            note_presence(lexicon.facts[unsigned(place)], label)
    for k in range(numbers.start[event], numbers.end[event]):
        field, value = numbers.field[unsigned(k)], numbers.value[unsigned(k)]
        place = task.known[unsigned(field)]
        facts, noting = lexicon.facts[unsigned(place)], task.grow and place > 0
        if facts["flags"] & ORDINARY != ORDINARY:
            facts["flags"] |= NUMERIC if noting else 0
            if facts["flags"] & CLOCK or (noting and not watch(facts, value)):
                continue
        feature = facts["feature"] - 1
        if feature < 0:
            feature = find(lexicon.features, cells.fields.hashes[field])
            facts["feature"] = feature + 1 if noting else 0
        if feature >= 0:
            gather(row, feature, value)
        else:
            count = _queue(task, count, cells.fields.hashes[field], field, NUMBER, value)
    return count


@inline_kernel
def _strings(
    lexicon: VocabularyArrays,
    cells: Cells,
    task: VectorizerInput,
    speller: Tokenizer,
    row: SparseAccumulator,
    i: int,
    count: int,
) -> int:
    """Gather an event's levels and words, and queue the new ones. Returns `count`, moved on."""
    event, spelled, previous = task.which[i], 0, -1
    for k in range(cells.bounds[event], cells.bounds[event + 1]):
        cell = cells.strings[unsigned(k)]
        form, place = cell["kind"], task.known[unsigned(cell["field"])]
        facts, noting = lexicon.facts[unsigned(place)], task.grow and place > 0
        if (form == MARKER) & (facts["flags"] & NUMERIC != 0):
            continue
        is_text = (form == SENTENCE) | ((form != CODE) & (facts["flags"] & TEXT != 0))
        if noting:
            if cell["field"] != previous:
                note_presence(facts, task.labels[i])
            facts["flags"] |= DATED if form == MOMENT else TEXT if is_text else LEVELS
            facts["strings"] += 1
        previous, level = cell["field"], task.levels[unsigned(cell["first"])]
        if level != UNSEEN and not is_text:
            _gather_known(row, level, facts, noting)
        elif form != MOMENT:
            count, spelled = _look_up(lexicon, cells, task, speller, row, cell, is_text, count, spelled)
    return count


@inline_subroutine
def _gather_known(row: SparseAccumulator, feature: int, facts: Any, noting: bool) -> None:
    gather(row, feature, 1.0)
    if noting:
        facts["streak"] = 0


@inline_subroutine
def _look_up(
    lexicon: VocabularyArrays,
    cells: Cells,
    task: VectorizerInput,
    speller: Tokenizer,
    row: SparseAccumulator,
    cell: Any,
    is_text: bool,
    count: int,
    spelled: int,
) -> tuple[int, int]:
    """Gather a string's level or words, and queue the new ones. Returns `count` and `spelled`, moved on."""
    form, place = cell["kind"], task.known[cell["field"]]
    facts, noting = lexicon.facts[place], task.grow and place > 0
    text, parts = cells.text[cell["start"] : np.int64(cell["start"]) + cell["length"]], 1
    if is_text or form == PERSONAL:
        parts = split(speller, text, spelled, not is_text)
    else:
        speller.ends[0], speller.ends[1] = spelled, copy_bytes(text, speller.text, spelled)
    prefix = step(cells.fields.hashes[cell["field"]], _COLON if is_text else _EQUALS)
    for part in range(parts):
        start, end = speller.ends[part], speller.ends[part + 1]
        if end - start > LONGEST_VALUE:
            end = start + LONGEST_VALUE
            while speller.text[end] & 0xC0 == 0x80:
                end -= 1
        code = extend(prefix, speller.text[start:end])
        feature = find(lexicon.features, code)
        if feature >= 0:
            _gather_known(row, feature, facts, noting)
            if parts == 1 and not is_text:
                task.levels[cell["first"]] = feature
        else:
            new = task.new[count]
            count = _queue(task, count, code, cell["field"], WORD if is_text else LEVEL, 1.0)
            new["start"], new["end"], new["counted"] = start, end, not is_text and form != CODE
            new["wary"] = new["counted"] and (form == UUID or facts["flags"] & WARY != 0)
    return count, speller.ends[parts]


@inline_subroutine
def _queue(task: VectorizerInput, count: int, code: int, field: int, kind: int, value: float) -> int:
    new = task.new[count]
    new["code"], new["field"], new["kind"], new["value"] = code, field, kind, value
    new["start"], new["end"], new["counted"], new["wary"] = 0, 0, False, False
    # The hash sets the order in which an event's new names are numbered, since key order must not.
    task.order[count] = step(code, code >> 32) >> _PLACE_BITS << _PLACE_BITS | count
    return count + 1


@subroutine
def _admit(
    lexicon: VocabularyArrays,
    fields: NameTable,
    task: VectorizerInput,
    spelled: Bytes,
    row: SparseAccumulator,
    count: int,
) -> None:
    features, previous = lexicon.features, EMPTY
    _sort(task.order, count)
    for k in range(count):
        new = task.new[task.order[k] & (1 << _PLACE_BITS) - 1]
        place, code, kind = task.known[new["field"]], new["code"], new["kind"]
        repeated, previous = k > 0 and code == previous, code
        if repeated and kind != NUMBER:
            continue
        noting, facts = task.grow and place > 0, lexicon.facts[place]
        first_sight = new["wary"] and not _sighted(lexicon.sightings, code, task.grow)
        if noting and new["counted"]:
            facts["fresh"] += first_sight or not new["wary"]
            if not new["wary"]:
                note_new_level(facts)
        if first_sight:
            continue
        head, tail = name_of(fields, new["field"]), spelled[new["start"] : new["end"]]
        joint = 0 if kind == NUMBER else _COLON if kind == WORD else _EQUALS
        if find(features, code) < 0 and _past(features, task.cap - 1, task.cap_bytes):
            head, joint, kind = head[:0], _HASH, HASHED
            tail = decimal(spread(code) % task.buckets, spelled)
            code = extend(step(EMPTY, _HASH), tail)
        feature = find(features, code)
        if feature < 0 and task.grow:
            feature = add(features, code, head, joint, tail)
            lexicon.kinds[feature] = kind
        if feature >= 0:
            gather(row, feature, new["value"])


@inline_subroutine
def _sighted(sightings: Ints, code: int, note: bool) -> bool:
    slot, check = spread(code) % SIGHTINGS, spread(step(code, 1)) | 1
    seen = bool(sightings[slot] == check)
    if note:
        sightings[slot] = check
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
