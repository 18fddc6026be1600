"""The roles that the settings give to fields, as bits."""

from stream_perc.decode.settings import EventSettings

LABEL, TIME, ID, IGNORED, COPIED, CATEGORICAL, RENAMED, LABEL_VALUE = (1 << k for k in range(8))
"""A LABEL_VALUE is no field, but a label's JSON, which is kept in the same table as the fields' names."""
METADATA = LABEL | TIME | ID
INHERITED = IGNORED | COPIED | CATEGORICAL
"""These also cover all that lies beneath a name."""
NO_FEATURE = METADATA | IGNORED | COPIED

_PREDICTION_FIELDS = (
    "id",
    "prediction",
    "probabilities",
    "score",
    "version",
    "partition",
    "offset",
    "timestamp",
)
"""A prediction's own fields. One of these names is copied as `event.NAME`, so that it hides nothing."""


def roles_of(settings: EventSettings) -> dict[str, int]:
    given = [
        (LABEL, (settings.label,)),
        (TIME, () if settings.time is None else (settings.time,)),
        (ID, settings.id),
        (IGNORED, settings.ignore),
        (COPIED, settings.copy),
        (RENAMED, tuple(name for name in settings.copy if name in _PREDICTION_FIELDS)),
        (CATEGORICAL, settings.categorical),
    ]
    roles = {name: 0 for _, names in given for name in names}
    for role, names in given:
        for field in roles:
            if any(field == name or (role & INHERITED and field.startswith(f"{name}.")) for name in names):
                roles[field] |= role
    return roles
