"""Files of prompts, with their references and gold answers, as people save them."""

from engine.prompts.reading import PromptFile, evenly_spread, parse_prompts, read_prompts

__all__ = ["PromptFile", "evenly_spread", "parse_prompts", "read_prompts"]
