import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "search.md").read_text()


def test_the_scikit_learn_example_runs_and_keeps_its_condition():
    names = {}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], names)
    zoom = names["zoom"]
    assert all(("gamma" in config) == (config["kernel"] == "rbf") for config in zoom.configs)
    assert zoom.losses[zoom.find_best_trial()] < -0.97
