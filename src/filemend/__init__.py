"""A versioned catalog of archived files, completed and corrected in bulk.

The names here are the whole public Python API. Every module of this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from filemend._model.claim import Claim
from filemend._model.errors import (
    CatalogError,
    ConflictError,
    FilemendError,
    InputError,
    NotFoundError,
    UsageError,
)
from filemend._model.file import File, Status, Url
from filemend._model.fixity import Audit, Finding
from filemend._model.health import Health
from filemend._model.history import Change, Editgroup, Editor
from filemend._model.job import (
    Decision,
    FileWarning,
    Forecast,
    Job,
    JobOptions,
    Reject,
    Reversal,
    Review,
)
from filemend._model.location import Check, Location, WrittenCopy
from filemend._model.messages import Notice, Progress
from filemend._model.observation import Form, Observation, Place
from filemend._model.program import VERSION
from filemend._model.repair import Repair
from filemend._model.report import Report
from filemend._model.volume import Volume

if TYPE_CHECKING:
    from filemend._catalog.catalog import Catalog
    from filemend._sources.scan.scanning import scan
else:
    _LAZY = {"Catalog": "filemend._catalog.catalog", "scan": "filemend._sources.scan.scanning"}

    def __getattr__(name: str) -> object:
        """Spares a program, and each worker, the start of whichever half it does not use."""
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


__version__ = VERSION

__all__ = [
    "Audit",
    "Catalog",
    "CatalogError",
    "Change",
    "Check",
    "Claim",
    "ConflictError",
    "Decision",
    "Editgroup",
    "Editor",
    "File",
    "FileWarning",
    "FilemendError",
    "Finding",
    "Forecast",
    "Form",
    "Health",
    "InputError",
    "Job",
    "JobOptions",
    "Location",
    "NotFoundError",
    "Notice",
    "Observation",
    "Place",
    "Progress",
    "Reject",
    "Repair",
    "Report",
    "Reversal",
    "Review",
    "Status",
    "Url",
    "UsageError",
    "Volume",
    "WrittenCopy",
    "scan",
]
