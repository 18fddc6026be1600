pytest_plugins = ["tests.browser", "tests.clusters", "tests.kafka_broker"]
