"""Other libraries with their own defaults. Each is imported only when it is asked for."""

import pandas as pd

from benchmarks.accuracy.tables import BenchmarkTable, FitResult


def fit_catboost(table: BenchmarkTable, threads: int) -> FitResult:
    import catboost

    estimator_class = catboost.CatBoostClassifier if table.classes else catboost.CatBoostRegressor
    model = estimator_class(
        cat_features=table.text_columns, thread_count=threads, verbose=0, allow_writing_files=False
    )
    model.fit(_to_string_categories(table, table.x), table.y)
    predict = model.predict_proba if table.classes else model.predict
    return FitResult(
        predict(_to_string_categories(table, table.test_x)), f"CatBoost {catboost.__version__}"
    )


def fit_realmlp(table: BenchmarkTable, threads: int, device: str, **settings: object) -> FitResult:
    """Five networks, one for each fold, each stopped at its best epoch."""
    import pytabkit
    import torch

    settings = {"device": device, "n_cv": 5, "n_threads": threads, "random_state": 0} | settings
    if table.classes:
        # Its defaults aim at accuracy; its authors advise these two for cross-entropy.
        model = pytabkit.RealMLP_TD_Classifier(
            val_metric_name="cross_entropy", use_ls=False, **settings
        )
    else:
        model = pytabkit.RealMLP_TD_Regressor(**settings)
    # RealMLP rejects missing numeric values.
    medians = table.x.median(numeric_only=True)
    x, test_x = (
        _to_string_categories(table, rows.fillna(medians)) for rows in (table.x, table.test_x)
    )
    model.fit(x, table.y, cat_col_names=table.text_columns)
    predict = model.predict_proba if table.classes else model.predict
    device_name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    return FitResult(predict(test_x), f"PyTorch {torch.__version__} on {device_name}")


def _to_string_categories(table: BenchmarkTable, rows: pd.DataFrame) -> pd.DataFrame:
    """Both libraries require categories as Python strings, with no missing values."""
    return rows.assign(**{c: rows[c].fillna("").astype(object) for c in table.text_columns})
