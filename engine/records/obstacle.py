"""What a scored text records at a token that the settings could not have written."""

from engine.records.detail import Detail


class Obstacle(Detail):
    """`cause` is a stage's type, "mask", "jump_forward", "greedy", "stop" or "model".

    It is "near_miss" where a ban removes the start of a token that it refuses.
    `reason` is a sentence.
    """

    type: str = "obstacle"
    cause: str
    reason: str
