from tests.service.conftest import kafka_stage  # noqa: F401
