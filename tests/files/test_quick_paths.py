"""However a file's rows are read, they mean what their JSON means."""

import random

import pytest

from stream_perc.core.records import Records
from stream_perc.decode.decoder import Decoder, largest
from stream_perc.decode.settings import EventSettings
from stream_perc.decode.table_json import to_json
from stream_perc.decode.tables import Grid
from stream_perc.features.vocabulary import Vocabulary
from stream_perc.files import stream
from stream_perc.files.csv_blocks import CsvReader
from stream_perc.files.event_file import EventFile
from stream_perc.files.settings import FileSettings
from tests.decode.reading import ids_of, labels_of, named, reasons_of
from tests.files.reading import read

ODD_NUMBERS = ["007", "+1", "-0", "-0.0", ".5", "5.", "1e3", "2.5E-3", "1e999", "nan", "-inf", "9" * 25]
OTHER_CELLS = ["", " ", " 4 ", "NA", "true", "red", "1.2.3", "-", "1-2", "one two three"]
UNUSUAL_CELLS = ['"a,b"', '"7"', "1'234", "é", "１２"]
NAMES = ["id", "label", "a", "a.b", "c", "d", "e"]


def number(rng):
    if rng.random() < 0.1:
        return rng.choice(ODD_NUMBERS)
    return format(rng.gauss() * 10 ** rng.randrange(-3, 10), rng.choice(["", ".0f", ".2f", ".7f"]))


def csv_lines(rng):
    def line():
        cells = [rng.choice(OTHER_CELLS) if rng.random() < 0.2 else number(rng) for _ in NAMES]
        if rng.random() < 0.02:
            cells[rng.randrange(len(cells))] = rng.choice(UNUSUAL_CELLS)
        misfits = [[], NAMES, [""] * len(NAMES), cells[1:], [*cells, "1"]]
        return ",".join(rng.choice(misfits) if rng.random() < 0.02 else cells)

    return [",".join(NAMES), *(line() for _ in range(300))]


def libsvm_pairs(rng):
    indexes = rng.sample([*range(9), 65_536, 65_537, 1_234_567, 12_345_678, 10**17], rng.randrange(7))
    return {index: number(rng) for index in indexes}


def libsvm_line(label, pairs, rng):
    words = [label, *(f"{index}:{value}" for index, value in pairs.items()), rng.choice(["", "# 1:2"])]
    return "".join(rng.choice([" ", " ", "\t", "  "]) + word for word in words)


def meaning(path, format, settings, decode):
    """Each chunk's source, and all that is made of each row."""
    sources, rows, vocabulary = [], [], Vocabulary(settings)
    with EventFile(path, FileSettings(format=format), settings) as file:
        for chunk in file.chunks():
            events = decode(Decoder(settings), chunk.rows)
            read = [i for i in range(events.size) if i not in chunk.rows.rejections]
            views = labels_of(events), ids_of(events), reasons_of(events), largest(events).tolist()
            features = iter(named(events, vocabulary))
            rows += [(chunk.place(i), [view[i] for view in views], next(features)) for i in read]
            sources.append(chunk.rows)
    return sources, repr(rows)


def as_json(decoder, table):
    label = decoder._settings.label
    return decoder.decode(Records.of(to_json(table, label))._replace(offset=table.numbers))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{}, {"ignore": ("a",), "id": ("c",)}, {"categorical": ("a", "e"), "label": "d"}], ids=str
)
def test_csv_means_the_same_cut_or_read_row_by_row(tmp_path, monkeypatch, options, seed):
    monkeypatch.setattr(stream, "BLOCK", 500)
    monkeypatch.setattr("stream_perc.files.formats.HEAD_LINES", 5)
    path, settings = tmp_path / "rows", EventSettings(**options)
    path.write_text("\n".join(csv_lines(random.Random(seed))))
    sources, quick = meaning(path, "csv", settings, Decoder.decode)
    assert {isinstance(source.columns, Grid) for source in sources} == {True, False}
    assert quick == meaning(path, "csv", settings, as_json)[1]
    monkeypatch.setattr(CsvReader, "_regular", lambda *_: None)
    assert quick == meaning(path, "csv", settings, as_json)[1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"ignore": ("1",), "categorical": ("2",), "id": ("3",)}], ids=str)
def test_libsvm_means_the_same_read_or_fed(tmp_path, options, seed):
    rng, path, settings = random.Random(seed), tmp_path / "rows", EventSettings(**options)
    rows = [(rng.choice(["+1", "1", "-1", "no"]), libsvm_pairs(rng)) for _ in range(300)]
    path.write_text("\n".join(libsvm_line(*row, rng) for row in rows))
    assert (
        meaning(path, "libsvm", settings, Decoder.decode)[1] == meaning(path, "libsvm", settings, as_json)[1]
    )
    assert read(tmp_path, path.read_bytes(), format="libsvm").rows == [
        {"label": label}
        | {index: float(text) for index, text in pairs.items() if text not in ("nan", "-inf")}
        for label, pairs in rows
    ]


@pytest.mark.parametrize("seed", range(20))
def test_line_ends_of_any_kind_however_the_pieces_fall(seed):
    rng = random.Random(seed)
    ends = rng.choice([[b"\r\n"], [b"\r\n", b"\n"], [b"\r\n", b"\n", b"\r"]])
    text = b"".join(rng.choice([b"", b"a", b"bc"]) + rng.choice(ends) for _ in range(40))
    size = rng.randrange(1, 30)
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert b"".join(stream.newlines(pieces)) == text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
