"""Finding the features. Everything outside a feature's folder reaches it through here."""

import functools
import importlib
import pkgutil
from collections.abc import Sequence

import playground.features
from engine import DecodingError, Recipe
from playground.features.base.feature import Feature


@functools.cache
def _import_all() -> None:
    for folder in pkgutil.iter_modules(playground.features.__path__):
        importlib.import_module(f"{playground.features.__name__}.{folder.name}")


def features() -> list[Feature]:
    """In the order of the tabs."""
    _import_all()
    return sorted(Feature.registry.values(), key=lambda feature: feature.order)


def named(name: str) -> Feature:
    _import_all()
    if name not in Feature.registry:
        raise DecodingError("No tab of this version can show that.")
    return Feature.registry[name]


def home_of(recipes: Sequence[Recipe]) -> Feature:
    """The feature that shows the runs of these recipes best."""
    able = [feature for feature in features() if feature.can_show(recipes)]
    if not able:
        raise DecodingError("No tab of this version can show that.")
    return max(able, key=lambda feature: feature.specificity)
