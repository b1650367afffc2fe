"""The fixture that pytest finds once the package is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .testing import Rig


@pytest.fixture
def recoup_rig() -> Iterator["Rig"]:
    """A `recoup.testing.Rig`, which stands in for every ledger during the test."""
    # pytest loads this module for every project, whether it uses the fixture or not.
    from .testing import Rig

    with Rig() as rig:
        yield rig
