"""An SMC run's particles as a tree, in which the particles with the same tokens are one group."""

from dataclasses import dataclass

from engine.strategies import Population
from playground.runs.run import StoredRun


@dataclass(eq=False)
class Group:
    parent: "Group | None"
    token: int | None
    status: str
    count: int = 0
    weight: float = 0.0  # its particles' share of the step's weight
    copies: int | None = None  # of it in the next step; None if there is no next step
    is_chosen: bool = False  # whether the text on show comes from it

    @property
    def dies(self) -> bool:
        return self.copies == 0 or self.status in ("cut", "dead_end")


@dataclass(frozen=True)
class Generation:
    position: int  # in the output
    population: Population
    groups: list[Group]  # in the order of their parents, so that no two lineages cross


def generations(run: StoredRun) -> list[Generation]:
    """One for each step of SMC; none for a run of another strategy."""
    found: list[Generation] = []
    group_of: list[Group] = []  # for each particle of the latest step
    steps = (step.detail for step in run.trace.steps if isinstance(step.detail, Population))
    for position, population in enumerate(steps, len(run.trace.recipe.prefix)):
        earlier = found[-1].groups if found else []
        groups: dict[tuple[Group | None, int | None], Group] = {}
        parents, group_of = group_of, []
        for group in earlier:
            group.copies = 0
        for particle in population.particles:
            parent = parents[particle.parent] if parents else None
            group = groups.setdefault(
                (parent, particle.token), Group(parent, particle.token, particle.status)
            )
            group.count += 1
            group.weight += particle.weight
            group_of.append(group)
            if parent:
                parent.copies = (parent.copies or 0) + 1
        places: dict[Group | None, int] = {group: place for place, group in enumerate(earlier)}
        ordered = sorted(
            groups.values(), key=lambda each: (places.get(each.parent, 0), -each.count)
        )
        found.append(Generation(position, population, ordered))
    chosen: Group | None = group_of[found[-1].population.chosen] if found else None
    while chosen:
        chosen.is_chosen, chosen = True, chosen.parent
    return found
