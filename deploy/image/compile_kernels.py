"""Fill numba's cache with the service's kernels, so that a container starts at once."""

import numpy as np
import pyarrow as pa

from stream_perc.baselines.naive import Naive
from stream_perc.events.encode import to_json
from stream_perc.events.tables import Table
from stream_perc.log.kafka import compile_kernels
from stream_perc.model.settings import LEARNERS, ModelSettings
from stream_perc.pipeline import warm

if __name__ == "__main__":
    for learner in LEARNERS:
        warm(ModelSettings(learner=learner))
    Naive().observe(np.zeros(1, np.int32), 2, np.zeros(1, np.bool_))
    flat_avro = pa.record_batch({"number": [0.0], "string": ["a"]})
    to_json(Table(flat_avro, np.zeros(1, np.int64), typed=True), nulls=True)
    compile_kernels()
