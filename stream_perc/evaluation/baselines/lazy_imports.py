"""Imports that are put off until what they name is used."""

import contextlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def put_off(*packages: str) -> Iterator[None]:
    """Within the block, importing from these packages costs nothing."""
    importer = _Importer(packages)
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        importer.withdraw()


class _Importer:
    """Finds and loads a stand-in for each module of the packages."""

    def __init__(self, packages: tuple[str, ...]) -> None:
        self._prefixes = tuple(f"{package}." for package in packages)
        self._names: list[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if f"{name}.".startswith(self._prefixes) else None

    def create_module(self, spec: ModuleSpec) -> None:
        self._names.append(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        def member(name: str) -> _Later:
            if name.startswith("__"):
                raise AttributeError(name)
            return _Later(self, module.__name__, name)

        vars(module)["__getattr__"] = member

    def withdraw(self) -> None:
        """From now on the real modules are imported."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._names:
            del sys.modules[self._names.pop()]


class _Later:
    """A module's member, which is imported when it is first used."""

    def __init__(self, importer: _Importer, module: str, name: str) -> None:
        self._importer, self._module, self._name = importer, module, name

    def _find(self) -> Any:
        self._importer.withdraw()
        return getattr(__import__(self._module, fromlist=[self._name]), self._name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find(), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._find()(*arguments, **options)
