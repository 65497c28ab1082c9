"""Prompt lookup (Saxena, 2023): guess that the text repeats what followed the same words before."""

from engine.drafters.base import Draft, Drafter, Drafting, DraftRequest, Guess, Resources
from engine.drafters.ngrams import NgramIndex
from engine.models.tree import Model

_DRAFT_PER_MATCH = 2  # a longer match is better evidence, so it earns a longer draft


class Lookup(Drafter):
    """Copies what followed the longest earlier match of the text's ending."""

    title = "Prompt lookup"
    type: str = "lookup"

    def start(self, target: Model, resources: Resources) -> Drafting:
        return LookupProposer()


class LookupProposer(Drafting):
    about = "Lookup copies what followed the longest earlier match, two tokens for each matched."

    def __init__(self) -> None:
        self.index = NgramIndex()

    def propose(self, request: DraftRequest) -> Draft:
        at = request.chain.context
        tokens = [*at.source, *at.prompt, *at.output]
        self.index.extend(tokens[len(self.index.tokens) :])
        length, end = self.index.longest_match()
        guesses = []
        for step in range(min(request.nodes, request.depth, _DRAFT_PER_MATCH * length)):
            tokens.append(tokens[end + step])  # a copy may run on into itself
            guesses.append(Guess(tokens[-1], step - 1, "lookup"))
        if not length:
            return Draft(
                remark="The last token has not appeared before, so there is nothing to copy."
            )
        ending = "token matches" if length == 1 else f"{length} tokens match"
        return Draft(guesses, remark=f"The last {ending} earlier text.")
