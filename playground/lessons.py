"""`python -m playground.lessons [ID…]` records the lessons' runs again."""

import sys

from engine import Engine
from playground.features.learn.lessons import FOLDER, lessons

if __name__ == "__main__":
    recorder = Engine("cpu")
    (FOLDER / "runs").mkdir(exist_ok=True)
    for wanted in sys.argv[1:] or lessons():
        for recording in lessons()[wanted].recordings():
            recording.record(recorder)
