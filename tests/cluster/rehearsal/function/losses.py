"""A user's helper module."""


def compute_loss(x: float, step: int) -> float:
    return (x - 0.3) ** 2 + 1 / (step + 1)
