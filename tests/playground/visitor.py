"""The browser's side of the protocol, without a browser."""


class Visitor:
    def __init__(self, page, tab="sample"):
        opening = page.state()
        self.page, self.recipe, self.ui = page, opening["recipe"], opening["tabs"][tab]
        self.state = {"tab": tab, "recipe": self.recipe, "ui": self.ui}

    def view(self, **options):
        return self.page.view({**self.state, **options})

    def job(self, name, **arguments):
        """Run a job to its end, and return its problems."""
        *_, last = self.page.job({**self.state, "id": "job", "name": name, **arguments})
        self.ui.update(last["changes"])
        return last["problems"]


def following(page, action):
    """A new visitor who has taken `action`."""
    guest = Visitor(page, action["set"]["tab"])
    holders = {"recipe": guest.recipe, "tabs": {guest.state["tab"]: guest.ui}}
    for path, value in action["set"].items():
        *inner, key = path.split(".")
        holder = holders
        for step in inner:
            holder = holder[step]
        if key in holder:
            holder[key] = value
    return guest
