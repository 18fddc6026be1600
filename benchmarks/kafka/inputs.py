"""Generated events. Each kind is a function of a seed that yields chunks of record values without end."""

import gzip
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from stream_perc.core.arrays import Spans

Chunks = Iterator[Spans]
Source = Callable[[int], Chunks]

CHUNK, WIDTH, NOISE, LABEL_DELAY = 20_000, 20, 0.1, 1000
NAMES = [f"f{j}" for j in range(WIDTH)]
AVRO_SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "label", "type": "boolean"},
        *({"name": name, "type": "double"} for name in NAMES),
    ],
}


def _lines(text: bytes) -> Spans:
    data = np.frombuffer(bytearray(text), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    return Spans(data, starts, ends - starts)


def _json(frame: pl.DataFrame) -> Spans:
    return _lines(frame.write_ndjson().encode())


def _frame(chunk: int, labels: np.ndarray, columns: dict[str, np.ndarray]) -> pl.DataFrame:
    return pl.DataFrame({"id": np.arange(CHUNK) + chunk * CHUNK, "label": labels, **columns})


def _side(random: np.random.Generator, scores: np.ndarray) -> np.ndarray:
    """Labels from a hyperplane, some of them wrong, so that the learners never stop updating."""
    return scores + NOISE * scores.std() * random.normal(size=len(scores)) > 0


def _numbers(seed: int, classes: int = 2) -> Iterator[pl.DataFrame]:
    random = np.random.default_rng(seed)
    weights = random.normal(size=(WIDTH, classes))
    for chunk in itertools.count():
        x = random.normal(size=(CHUNK, WIDTH)).round(4)
        scores = x @ weights
        labels = _side(random, scores[:, 0]) if classes == 2 else scores.argmax(axis=1)
        yield _frame(chunk, labels, dict(zip(NAMES, x.T, strict=True)))


def numbers(seed: int) -> Chunks:
    return map(_json, _numbers(seed))


def many_classes(seed: int) -> Chunks:
    return map(_json, _numbers(seed, classes=26))


def late_labels(seed: int) -> Chunks:
    """Each label follows its event on the same topic, a thousand events later."""
    turns = np.argsort(np.concatenate([np.arange(CHUNK), np.arange(CHUNK) + LABEL_DELAY]), kind="stable")
    for frame in _numbers(seed):
        yield Spans.concat([_json(frame.drop("label")), _json(frame.select("id", "label"))]).take(turns)


def avro(seed: int) -> Chunks:
    """Confluent's framing with schema 1. The ids have ten digits, so every record has the same layout."""
    layout = np.dtype([("frame", "u1", 6), ("id", "S10"), ("label", "?"), ("x", "<f8", WIDTH)])
    for frame in _numbers(seed):
        records = np.empty(CHUNK, layout)
        records["frame"] = 0, 0, 0, 0, 1, 2 * 10
        records["id"], records["label"] = frame["id"].to_numpy() + 10**9, frame["label"].to_numpy()
        records["x"] = frame.select(NAMES).to_numpy()
        yield Spans(
            records.view(np.uint8), np.arange(CHUNK) * layout.itemsize, np.full(CHUNK, layout.itemsize)
        )


def mixed(seed: int) -> Chunks:
    """Ten numbers, and ten fields with from 2 to 1,024 levels."""
    random = np.random.default_rng(seed)
    weights, effects = random.normal(size=10), random.normal(size=(10, 1024))
    for chunk in itertools.count():
        x = random.normal(size=(CHUNK, 10)).round(4)
        levels = random.integers(0, 2 ** np.arange(1, 11), (CHUNK, 10))
        labels = _side(random, x @ weights + effects[np.arange(10), levels].sum(axis=1))
        frame = _frame(chunk, labels, dict(zip(NAMES, [*x.T, *levels.T], strict=True)))
        yield _json(frame.with_columns(pl.format("v{}", name).alias(name) for name in NAMES[10:]))


def text(seed: int) -> Chunks:
    """Twenty words from 20,000, with Zipf's frequencies."""
    random = np.random.default_rng(seed)
    words = pl.Series(["".join(random.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(20_000)])
    weights, frequency = random.normal(size=len(words)), 1 / np.arange(1, len(words) + 1)
    for chunk in itertools.count():
        drawn = random.choice(len(words), (CHUNK, WIDTH), p=frequency / frequency.sum())
        scores = weights[drawn].sum(axis=1)
        note = pl.concat_str([words.gather(column) for column in drawn.T], separator=" ")
        yield _json(_frame(chunk, _side(random, scores - np.median(scores)), {}).with_columns(note=note))


def sparse(vocabulary: int, present: int) -> Source:
    """Events whose keys vary: `present` numbers, one from each stretch of the vocabulary."""

    def source(seed: int) -> Chunks:
        random, stretch = np.random.default_rng(seed), vocabulary // present
        weights = random.normal(size=vocabulary)
        pairs = [pl.format('"w{}":{}', f"k{j}", f"x{j}") for j in range(present)]
        line = pl.format('{{"id":{},"label":{},{}}}', "id", "label", pl.concat_str(pairs, separator=","))
        for chunk in itertools.count():
            keys = random.integers(0, stretch, (CHUNK, present)) + np.arange(present) * stretch
            x = random.normal(size=(CHUNK, present)).round(4)
            columns = {
                f"{name}{j}": both[:, j] for name, both in (("k", keys), ("x", x)) for j in range(present)
            }
            frame = _frame(chunk, _side(random, (weights[keys] * x).sum(axis=1)), columns)
            yield _lines(frame.select(line).write_csv(include_header=False, quote_style="never").encode())

    return source


def repeated(path: Path) -> tuple[Source, int]:
    """A real stream in gzipped JSON Lines, over and over, and the number of its classes."""
    lines = gzip.decompress(path.read_bytes()).splitlines()
    classes = len({str(orjson.loads(line)["label"]) for line in lines})
    return lambda _: itertools.repeat(Spans.of(lines * -(-CHUNK // len(lines)))), classes
