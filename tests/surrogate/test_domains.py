import numpy as np
import pytest
from ray import tune

from surrogate.foreign import (
    decode_external_config,
    encode_external_config,
    to_domains,
)
from surrogate.integrations.domains import parse_domains
from surrogate.space.space import Axis, Space

DOMAINS = [
    tune.uniform(-1, 1),
    tune.loguniform(1e-4, 1),
    tune.quniform(0.2, 0.8, 0.2),
    tune.qloguniform(0.25, 1, 0.25),
    tune.randint(0, 4),
    tune.lograndint(1, 6),
    tune.qrandint(3, 20, 5),
    tune.qrandint(0, 3, 1),
    tune.qlograndint(4, 16, 4),
    tune.choice(["a", "b", None]),
]


@pytest.mark.parametrize("domain", DOMAINS)
def test_an_axis_has_the_values_that_tune_draws(domain):
    (axis,) = parse_domains({"x": domain}).space.axes
    drawn = list(domain.sample(size=400, random_state=0))
    assert all(axis.contains(round(v, 9) if isinstance(v, float) else v) for v in drawn)
    assert axis.level_count in (None, len(set(drawn)))


def test_other_searchers_draw_and_learn_only_what_the_space_contains():
    space = Space(
        (
            Axis("a", "float", 1e-3, 1, log=True),
            Axis("b", "int", 8, 1024, log=True),
            Axis("c", "int", 3, 20, step=5),
            Axis("d", "float", 0.25, 1.1, step=0.25),
            Axis("e", "int", 2, 2),
            Axis("f", "choice", values=("x", 1)),
            Axis("g", "int", 0, 4, step=1),
            Axis("h", "int", 8, 64, log=True, step=8),
            Axis("i", "choice", values=(None, [8, 4], True, 1), when={"f": "x"}),
        )
    )
    domains = to_domains(space)
    rng = np.random.default_rng(0)
    for _ in range(50):
        config = decode_external_config(
            space, {n: d.sample(random_state=rng) for n, d in domains.items()}
        )
        assert space.contains(config)
        assert ("i" in config) == (config["f"] == "x")
        values = encode_external_config(space, config)
        assert all(domain.is_valid(values[name]) for name, domain in domains.items())
        assert repr(decode_external_config(space, values)) == repr(config)


def test_nesting_and_constants():
    layout = parse_domains({"net": {"sizes": [tune.randint(1, 9), 4], "opt": {}}, "epochs": 3})
    nested = {"net": {"sizes": [7, 4], "opt": {}}, "epochs": 3}
    assert layout.to_nested({"net/sizes/0": 7}) == nested
    assert layout.to_flat(nested) == layout.to_flat({"net/sizes/0": 7}) == {"net/sizes/0": 7}
    assert layout.find_unknown_names(nested | {"epoch": 1}) == ["epoch"]


@pytest.mark.parametrize(
    ("domain", "name"),
    [
        (tune.randn(), "randn"),
        (tune.qrandn(0, 1, 0.1), "qrandn"),
        (tune.grid_search([1, 2]), "grid_search"),
        (tune.sample_from(lambda: 1), "sample_from"),
        (tune.choice([{"a": tune.uniform(0, 1)}, 2]), "a choice among domains"),
    ],
)
def test_an_unsupported_domain_is_refused_by_name(domain, name):
    with pytest.raises(ValueError, match=f"net/x: {name} is not supported"):
        parse_domains({"net": {"x": domain}})
