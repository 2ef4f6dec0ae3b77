"""When to load compiled code, which costs half a second, and some seconds the very first time."""


class JitBudget:
    """Work goes to the uncompiled way until that has cost about as much as loading would.

    The two ways must give the same answer, to rounding.
    """

    def __init__(self, work: float) -> None:
        self.left = work

    def covers(self, work: float) -> bool:
        self.left -= work
        return self.left > 0
