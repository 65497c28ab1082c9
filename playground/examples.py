"""`python -m playground.examples [ID…]` records again the runs that ship with the page."""

import sys

from engine import Engine
from playground.features.base import gallery, registry

if __name__ == "__main__":
    recorder, wanted = Engine("cpu"), set(sys.argv[1:])
    for feature in registry.features():
        recordings = [each for shown in feature.examples for each in feature.with_companion(shown)]
        if chosen := [each for each in recordings if not wanted or each.id in wanted]:
            for recording in chosen:
                recording.record(recorder)
            feature.record_studies(recorder)
    for example in gallery.examples():
        if not wanted or example.recording.id in wanted:
            example.record(recorder)
