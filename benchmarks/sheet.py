"""Markdown tables, printed as their rows are measured, that keep count of the goals met."""

from typing import NamedTuple

RATIO = "ratio", "must", "aim", "met"


class Goal(NamedTuple):
    """Times a peer's speed."""

    must: float
    aim: float


class Sheet:
    def __init__(self) -> None:
        self._verdicts: list[tuple[str, bool]] = []

    def head(self, *titles: str) -> None:
        print()
        self.row(*titles)
        print("|---" * len(titles) + "|")

    def row(self, *cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    def judged(self, title: str, *cells: object, met: bool) -> None:
        self._verdicts.append((title, met))
        self.row(title, *cells, "yes" if met else "**no**")

    def ratio(self, title: str, *cells: object, ratio: float, goal: Goal | None) -> None:
        """A row that ends in the columns of RATIO."""
        if goal is None:
            self.row(title, *cells, f"{ratio:.2f}×", "", "", "")
        else:
            self.judged(title, *cells, f"{ratio:.2f}×", *(f"{x:g}×" for x in goal), met=ratio >= goal.must)

    def sum_up(self) -> None:
        missed = [title for title, met in self._verdicts if not met]
        print(f"\n{len(self._verdicts) - len(missed)} of {len(self._verdicts)} musts were met.")
        if missed:
            print(f"Missed: {'; '.join(missed)}.")
