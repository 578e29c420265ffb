"""The caller's settings of installed libraries reach the trials."""

import keras
import sklearn


def test_settings_reach_the_trial_and_count_in_the_identity(start_worker):
    def train(config):
        dtype = keras.layers.Dense(1).compute_dtype
        return {"loss": 0, "dtype": dtype, "output": sklearn.get_config()["transform_output"]}

    default_identity = start_worker(train).identity
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        with sklearn.config_context(transform_output="pandas"):
            worker = start_worker(train)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    metrics = worker.run_trial().metrics
    assert (metrics["dtype"], metrics["output"]) == ("bfloat16", "pandas")
    assert worker.identity != default_identity
