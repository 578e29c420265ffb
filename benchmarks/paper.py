"""Run the paper's data sets and print its tables: make paper ARGS="--help"."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import sweep

RUNS = {
    "cleveland": ("dataset=cleveland",),
    "combined": ("dataset=combined",),
    "combined_kaggle": ("dataset=combined_kaggle",),
    "combined_kaggle_apart": ("dataset=combined_kaggle", "split.twins=apart"),
    "high_level": ("dataset=high_level",),
}
KAGGLE_FILES = {"combined_kaggle": "heart*.csv", "high_level": "cardio_train.csv"}
PAPER_METRICS = (
    *("linear_mae_10", "linear_mae_25", "logistic_accuracy_2", "logistic_accuracy_3"),
    *("cost_mae", "accuracy_mae", "surrogate_cost_mae", "surrogate_accuracy_mae"),
)


def collect_metrics(result: sweep.Result) -> dict[str, float]:
    survey = result.trials[result.trials["stage"] == "survey"]
    return {
        "survey trials": len(survey),
        "lowest cost": survey["val_loss"].min(),
        **{name: result.summary["paper"][name] for name in PAPER_METRICS},
    }


def compare_surveys(reference: pd.DataFrame, survey: pd.DataFrame) -> str:
    """Compare two surveys by their median loss in each cell of a 7 × 10 grid."""

    def compute_medians(trials: pd.DataFrame) -> pd.Series:
        cells = [np.log2(trials["units"]).astype(int), (trials["dropout"] * 10).astype(int)]
        return trials.groupby(cells)["val_loss"].median()

    both = pd.concat([compute_medians(survey), compute_medians(reference)], axis=1, join="inner")
    survey_medians, reference_medians = both.to_numpy().T
    return (
        f"{len(both)} cells, rank correlation {both.corr('spearman').iloc[0, 1]:.2f}, "
        f"median gap {np.median(np.abs(survey_medians / reference_medians - 1)):.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for every run")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument(
        "--data", type=Path, help="a directory with the Kaggle files, or else download"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/paper"))
    parser.add_argument("--reference", type=Path, help="a CSV of trials by another implementation")
    args = parser.parse_args()
    columns = {}
    for name in args.only:
        overrides, dataset = (
            [*RUNS[name], "split.test=0", *args.overrides],
            name.removesuffix("_apart"),
        )
        if args.data and dataset in KAGGLE_FILES:
            overrides += [f"dataset.path={path}" for path in args.data.glob(KAGGLE_FILES[dataset])]
        result = sweep.run(*overrides, out=args.out / name)
        columns[name] = collect_metrics(result)
        # The reference does not keep the Kaggle set's duplicates together.
        if args.reference and name != "combined_kaggle":
            reference = pd.read_csv(args.reference).query(
                "dataset == @dataset and design == 'random'"
            )
            survey = result.trials.query("stage == 'survey'")
            comparison = compare_surveys(reference, survey) if len(reference) else "none"
            print(f"{name} against the reference: {comparison}")
    print(pd.DataFrame(columns, dtype=float).round(4).to_string())


if __name__ == "__main__":
    main()
