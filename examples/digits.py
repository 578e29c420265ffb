"""Tune dropout, zero included, in a small convolutional network on scikit-learn's digits.

python -m sweep --config-dir examples/conf space=digits trials=30 finalists=2 \\
    model=custom model.function=examples/digits.py:train
"""

from typing import Any

import sweep


def train(config: dict[str, Any], trial: Any) -> None:
    """The callback reports each epoch, so that a poor trial is pruned, and saves a checkpoint."""
    # Imported here, so that only the workers wait for them.
    import keras
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    x, x_val, y, y_val = train_test_split(
        digits.images[..., None] / 16, digits.target, stratify=digits.target, random_state=0
    )
    keras.utils.set_random_seed(config["seed"])
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.Dropout(config["conv_dropout"]),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dropout(config["dense_dropout"]),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(
        x,
        y,
        batch_size=64,
        epochs=config["epochs"],
        validation_data=(x_val, y_val),
        callbacks=[sweep.KerasCallback(trial)],
        verbose=2,
    )
