"""The service's own errors."""


class ServiceUnavailable(Exception):
    """The service cannot do this just now, and the message says why. It is answered with 503."""


class Interrupted(Exception):
    """The service is stopping, or its partitions have changed."""


class DamagedRecord(Exception):
    """A record of the state or sync topic cannot be read."""
