"""A witness among the examples of several partitions.

Partitions that are each separable may contradict one another. A witness here is proof for the whole stream,
and its absence proves nothing.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_perc.averaging.model_update import ModelUpdate
from stream_perc.certificate.case_buffer import Cases
from stream_perc.certificate.witness import named_witness, search
from stream_perc.core.examples import HASHED, Examples
from stream_perc.decode.events import Label
from stream_perc.features.fixed_scaler import FixedScaler
from stream_perc.features.labels import identity

_WORK = 200_000_000


def pooled_witness(updates: Iterable[ModelUpdate]) -> list[dict[str, Any]]:
    features: dict[str, int] = {}
    classes: dict[str, int] = {}
    names: dict[int, Label] = {}
    batches, hashed = [], []
    for update in updates:
        own, bias, support = update.class_names, update.bias, update.support
        used, indices = np.unique(support.rows.indices, return_inverse=True)
        pooled = np.array([features.setdefault(update.features[j], len(features)) for j in used], np.int32)
        hashed.append(pooled[update.kinds[used] == HASHED])
        numbers = np.array([classes.setdefault(identity(name), len(classes)) for name in own], np.int32)
        names = dict(zip(numbers.tolist(), own, strict=True)) | names
        rows = support.rows._replace(indices=indices.astype(np.int32)).mapped(pooled)
        batches.append(support._replace(rows=rows, labels=numbers[support.labels]))
    if len(classes) < 2:
        return []
    kinds = np.zeros(len(features), np.uint8)
    kinds[np.concatenate(hashed)] = HASHED
    batch = Examples.concat(batches)._replace(classes=len(classes), kinds=kinds)
    scaled, shrink, _ = FixedScaler("none", bias).apply(batch)
    if not batch.size:
        return []
    witness = search(Cases.of(batch, scaled, shrink), np.arange(batch.size), kinds, _WORK).witness
    # Within one partition it is for that partition to report, which knows whether it has aged out.
    if len({record.get("partition", at) for at, record in enumerate(witness)}) < 2:
        return []
    return named_witness(witness, [names[number] for number in range(len(classes))])
