"""Seeded streams of legal records that lie at the limits, and settings to go with them."""

import random

import numpy as np

from stream_perc.core.arrays import Spans
from stream_perc.core.records import NO_TIME, Records
from stream_perc.decode.settings import EventSettings
from stream_perc.settings import KERNELS, SCALES, ModelSettings

START = 1_790_000_000_000
TIMES = [2**63 - 1, 2**63 - 2, 2**62, 10**14, 10**14 - 1, 253402300799999, 0, 1, 1 - 2**63, -(2**62), NO_TIME]
IDS = [str(2**64), str(-(2**63) - 1), "9" * 300, "9" * 1000, "1e999", "-1e999", "1e-999", "-0", "1.5", "true"]
IDS += ['"\\u0000\\"\\n"', f'"{"é" * 500}"', "[1e999,18446744073709551616]", '{"a":[]}', '""', "null"]
LABELS = [str(10**24), str(10**24 + 1), "9" * 300, "1e308", "5e-324", "-0.0", "true", "1.0", '"1"', '"1e999"']
LABELS += [f'"{"é" * 500}"', '"\\u0000"', '"not 1"', "null"]
VALUES = ["0", "-0.0", "5e-324", "1e-300", "1e-160", "1e-100", "1e30", "1e60", "-1e60", "1e154", "1e300"]
VALUES += ["1.7976931348623157e308", "-1.7976931348623157e308", "1e999", str(2**63), str(-(2**63)), "9" * 99]
VALUES += ["null", "true", '""', '"NaN"', '"9999-12-31T23:59:59Z"', "[]", "{}", '["a","a",1]', '"two words"']


def settings_for(seed, learner):
    rng = random.Random(seed)
    wait = rng.choice([None, None, 1, 20_000, 20_000, 2**63 - 1])
    return ModelSettings(
        EventSettings(id=rng.choice([("id",), ("id", "part")]), copy=rng.choice([(), ("id", "x0")])),
        positive=rng.choice([None, None, None, "1", LABELS[0]]),
        label_wait=wait,
        default_label=rng.choice([None, "0"]) if wait else None,
        max_waiting=rng.choice([5, 10**6, 10**6]),
        learner=learner,
        kernel=rng.choice(KERNELS),
        scale=rng.choice([*SCALES, "standard"]),
        bias=rng.random() < 0.8,
        window=rng.choice([1, 30, 2000]),
    )


def extreme_records(seed, count, widths=(0, 70, 300, 3000)):
    """Each stream has its own rate of each extreme, so that some have none and some have little else."""
    rng = random.Random(seed)
    odd = {kind: rng.choice([0, 0.02, 0.02, 0.2, 0.9]) for kind in ("id", "label", "value", "time", "late")}
    wide, classes, noise = rng.choice([0, 3, 8]) / count, rng.choice([2, 2, 3, 40]), rng.choice([0, 0.2])
    first_id = rng.choice([0, 10**24])

    def either(kind, extremes, usual):
        return rng.choice(extremes) if rng.random() < odd[kind] else usual

    def label(x):
        number = rng.randrange(classes) if rng.random() < noise else int((x + 1) / 2 * classes)
        return either("label", LABELS, number)

    def identified(i):
        return f'"id":{either("id", IDS, first_id + i)},"part":{either("id", IDS, 0)}'

    def row(i):
        x = rng.uniform(-1, 1)
        usual = [x, rng.gauss(0, 1), f'"level {rng.randrange(5)}"']
        fields = [f'"x{j}":{either("value", VALUES, value)}' for j, value in enumerate(usual)]
        if rng.random() < wide:
            fields = _wide_fields(rng, rng.choice(widths))
        return f'{{{",".join([identified(i), *fields])},"label":{either("late", ["null"], label(x))}}}'

    values, times = [], []
    for i in range(count):
        earlier = max(i - rng.randrange(-1, 30), 0)
        if rng.random() >= odd["late"] / 2:
            values.append(row(i))
        elif rng.random() < 0.5:
            values.append(f'{{{identified(earlier)},"label":{label(rng.uniform(-1, 1))}}}')
        else:
            before = rng.choice(["null", row(earlier), f'{{"label":{rng.choice(LABELS)}}}'])
            values.append(f'{{"op":"u","before":{before},"after":{row(earlier)},"source":{{}}}}')
        if len(times) == i:
            times += [either("time", TIMES, START + 1000 * i)] * rng.choice([1, 1, 1, 4, 9])
    records = Records.of(Spans.of([value.encode() for value in values]), rng.choice([0, 2**63 - 1 - count]))
    return records._replace(partition=np.zeros(count, np.int32), timestamp=np.array(times[:count]))


def _wide_fields(rng, width):
    name = f'"w{rng.randrange(3)}"'
    match rng.randrange(3):
        case 0:
            return [f"{name}:{[rng.randrange(3) for _ in range(min(width, 99_000))]}"]
        case 1:
            return [f'{name}:"{" ".join(f"w{rng.randrange(10**6):x}" for _ in range(min(width, 140_000)))}"']
    return [f'{name}:"{"".join(chr(rng.randrange(0x4E00, 0x9FFF)) for _ in range(width))}"']
