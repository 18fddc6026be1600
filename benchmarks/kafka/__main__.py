"""The rows of `python -m benchmarks` that need Kafka."""

from benchmarks.kafka import tables
from benchmarks.options import parse
from benchmarks.sheet import Sheet

if __name__ == "__main__":
    arguments, sheet = parse(tables.__doc__, tables.NAMES), Sheet()
    tables.show(sheet, arguments)
    sheet.sum_up()
