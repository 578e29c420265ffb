def train(config, trial):
    for step in range(1, 4):
        (trial.folder / "step").write_text(str(step))
        yield {"loss": config["x"] + 1 / step, "note": "text"}
