"""The README's table of which model takes which path, against the paths that they take."""

import re
from pathlib import Path

from transformers import CONFIG_MAPPING

from engine.models.backends.decoders import DECODERS
from engine.models.backends.fast import FAMILIES
from engine.models.backends.reference import TREE_TYPES

README = (Path(__file__).parents[3] / "README.md").read_text("utf-8")


def listed(path):
    (row,) = re.findall(rf"^\| {path} \|(.*)\|$", README, re.M)
    return set(re.findall(r"`(\w+)`", row))


def test_the_readme_lists_each_family_under_its_path():
    assert listed("Fast") == {*FAMILIES, *DECODERS}
    assert listed("Reference") == {*TREE_TYPES} - {*FAMILIES}
    assert listed("Path by path") <= {*CONFIG_MAPPING.keys()} - {*TREE_TYPES}
