"""Fill numba's cache with the service's kernels, so that a container starts at once."""

import numpy as np
import pyarrow as pa

from stream_perc.core.arrays import Spans
from stream_perc.decode.protobuf_limits import ProtobufTypes
from stream_perc.decode.table_json import to_json
from stream_perc.decode.tables import Table
from stream_perc.evaluation.baselines.score import SampleScore
from stream_perc.kafka.broker import compile_kernels
from stream_perc.pipeline import warm
from stream_perc.settings import LEARNERS, ModelSettings

if __name__ == "__main__":
    for learner in LEARNERS:
        warm(ModelSettings(learner=learner))
    SampleScore().add(np.zeros(1, np.bool_), np.zeros(1), np.zeros(1, np.int32))
    flat_avro = pa.record_batch({"number": [0.0], "string": ["a"]})
    to_json(Table(flat_avro, np.zeros(1, np.int64), typed=True), nulls=True)
    protobuf, bodies = ProtobufTypes.of([], []), Spans.of([b"\0"])
    protobuf.sizes(bodies, protobuf.named_by(bodies)[0])
    compile_kernels()
