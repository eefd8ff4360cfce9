"""Every public name is in the manual, and describes each of its arguments."""

import inspect
import re
from pathlib import Path

import pytest

import genesieve as gs


@pytest.mark.parametrize("package", ["tl", "get", "pl", "estimators", "datasets"])
def test_public_names_are_documented(package):
    listed = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8").split()
    for name in getattr(gs, package).__all__:
        public = getattr(getattr(gs, package), name)
        assert f"{package}.{name}" in listed
        headings = " ".join(re.findall(r"^\w.*(?=\n    )", inspect.getdoc(public), re.M))
        assert set(inspect.signature(public).parameters) <= set(re.findall(r"\w+", headings)), name
