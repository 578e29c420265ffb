"""Standard noise-free test functions, each with its usual bounds and its least value."""

import numpy as np

_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_STEEPNESS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _evaluate_branin(x: np.ndarray) -> float:
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def _evaluate_hartmann(x: np.ndarray) -> float:
    return -_DEPTHS @ np.exp(-(_STEEPNESS * (x - _CENTRES) ** 2).sum(axis=1))


def _evaluate_camel(x: np.ndarray) -> float:
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def _evaluate_styblinski_tang(x: np.ndarray) -> float:
    return (x**4 - 16 * x**2 + 5 * x).sum() / 2


FUNCTIONS = {
    "branin": (_evaluate_branin, [(-5, 10), (0, 15)], 0.39788735772973816),
    "hartmann6": (_evaluate_hartmann, [(0, 1)] * 6, -3.322368011415515),
    "camel": (_evaluate_camel, [(-3, 3), (-2, 2)], -1.0316284534898774),
    "styblinski_tang4": (_evaluate_styblinski_tang, [(-5, 5)] * 4, 4 * -39.16616570377142),
}
