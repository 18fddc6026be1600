"""A witness among the examples of several partitions.

Partitions that are each separable may contradict one another. A witness here is proof for the whole stream,
and its absence proves nothing.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.witness import search
from stream_perc.core.arrays import Rows
from stream_perc.core.examples import HASHED, Examples, Origins
from stream_perc.core.state import State
from stream_perc.decode.events import Label
from stream_perc.features.classes import identity
from stream_perc.features.fixed_scaler import FixedScaler

_WORK = 200_000_000


def pooled_witness(shares: Sequence[State]) -> list[dict[str, Any]]:
    features: dict[str, int] = {}
    classes: dict[str, int] = {}
    names: dict[int, Label] = {}
    batches, hashed = [], []
    for share in shares:
        examples, own = share["examples"], json.loads(share["classes"])
        rows = Rows(*examples["rows"])
        used, feature = np.unique(rows.indices, return_inverse=True)
        pooled = np.array([features.setdefault(share["features"][j], len(features)) for j in used], np.int32)
        hashed.append(pooled[share["kinds"][used] == HASHED])
        numbers = np.array([classes.setdefault(identity(name), len(classes)) for name in own], np.int32)
        names = dict(zip(numbers.tolist(), own, strict=True)) | names
        rows, labels = (
            rows._replace(indices=feature.astype(np.int32)).mapped(pooled),
            numbers[examples["labels"]],
        )
        batches.append(Examples(rows, labels, 2, share["kinds"], Origins.restored(examples)))
    if len(classes) < 2:
        return []
    kinds = np.zeros(len(features), np.uint8)
    kinds[np.concatenate(hashed)] = HASHED
    batch = Examples.concat(batches)._replace(classes=len(classes), kinds=kinds)
    scaled, shrink, _ = FixedScaler("none", shares[0]["examples"]["bias"]).apply(batch)
    every, no_rivals = np.arange(batch.rows.size), np.full_like(batch.labels, -1)
    cases = Cases(scaled, batch.rows, batch.origins, batch.labels, no_rivals, shrink, every)
    witness = search(cases, every, kinds, _WORK).witness if len(every) else []
    for record in witness:
        record["label"], rival = names[record["label"]], names[record.pop("rival")]
        record |= {"rival": rival} if len(classes) > 2 else {}
    return witness
