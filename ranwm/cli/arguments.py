"""Arguments that are words on the command line, and may be objects in Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ransim_fast import Scenario

if TYPE_CHECKING:
    Named = Sequence[str | Path] | Mapping[str, Any]
    Scenarios = Sequence[str | Scenario]
else:
    Named = Scenarios = Sequence[str]
