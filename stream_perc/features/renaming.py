"""Whether an option still names the same class, when --rename-class has come or gone."""

from stream_perc.features.classes import identity
from stream_perc.settings import ModelSettings


def renamed(label: str, settings: ModelSettings) -> str:
    return next((new for old, new in settings.rename_class if identity(old) == identity(label)), label)


def same_class(option: str, before: ModelSettings, now: ModelSettings) -> bool:
    """Whether a model that was made under `before` has, under `now`, the class that `option` names."""
    old, new = getattr(before, option), getattr(now, option)
    if old is None or new is None:
        return old is new
    return identity(renamed(renamed(old, before), now)) == identity(renamed(new, now))
