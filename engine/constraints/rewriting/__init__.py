"""From a schema as its author wrote it to one that a backend enforces rightly.

This runs in the child. A step may refuse more than the original, and never admits more. The final
check uses none of it.
"""

from dataclasses import dataclass, field


@dataclass
class Findings:
    """What the user is told of the rewriting."""

    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # where the mask is stricter than the schema
    impossible: list[str] = field(default_factory=list)  # strings that can never be written
    unenforced: dict[str, str] = field(default_factory=dict)  # keywords taken out, and why
