"""Reads /profile's folded format."""


class Folded:
    """`stacks` maps each stack, a tuple of names with the root first, to its value."""

    def __init__(self, text):
        self.stacks = {}
        for line in text.split("\n")[:-1]:
            names, value = line.rsplit(" ", 1)
            stack = tuple(names.split(";"))
            self.stacks[stack] = self.stacks.get(stack, 0) + int(value)
        self.total = sum(self.stacks.values())

    def __repr__(self):
        top = sorted(self.stacks.items(), key=lambda item: -item[1])[:12]
        return "\n".join(f"{value} {';'.join(stack)[:1500]}" for stack, value in top)

    def sum(self, predicate):
        return sum(value for stack, value in self.stacks.items() if predicate(stack))

    def share(self, predicate):
        assert self.total, "the profile is empty"
        return self.sum(predicate) / self.total

    def under(self, *functions):
        """The value of the stacks that hold all these functions."""
        return self.sum(lambda stack: all(f in stack for f in functions))

    def share_under(self, *functions):
        return self.share(lambda stack: all(f in stack for f in functions))

    def whole_share(self):
        return self.share(lambda stack: stack[0] not in ("[broken]", "[truncated]"))
