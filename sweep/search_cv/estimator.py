"""The scikit-learn estimator that searches with the zoom."""

import math
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import _fit_context, clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import ParameterSampler, RandomizedSearchCV, check_cv
from sklearn.model_selection._validation import (
    _fit_and_score,
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import delayed
from sklearn.utils.validation import _check_method_params

from surrogate.integrations.ray_searchers import ZoomSearch
from surrogate.integrations.tune_searcher import TuneSearcher
from sweep.config.space import Hyperparameters
from sweep.errors import InputError
from sweep.search_cv.backend import SCORE, Candidate, FoldBackend, FoldResult
from sweep.search_cv.batches import open_batch_queue
from sweep.search_cv.space import ParameterSpace
from sweep.storage.journal import Journal
from sweep.tuning.phases import Phase
from sweep.tuning.tuner import Deadlines, Tuner

_MIN_BATCH_SIZE = 4  # so results are the same with up to this many workers
_MIN_ROUND_SIZE = 5
_MAX_ROUND_COUNT = 20  # each round fits the surrogate once


class _QuietZoomSearch(ZoomSearch):
    """Omits the warning about many running trials: here most have reported, and are paused."""

    def suggest(self, trial_id: str) -> Any:
        return TuneSearcher.suggest(self, trial_id)


class ZoomSearchCV(RandomizedSearchCV):
    """A replacement for `RandomizedSearchCV` that learns from its results, and prunes by folds.

    It has the parameters, methods and attributes of `RandomizedSearchCV`. In `cv_results_`, the
    column `pruned` marks the candidates that did not run all folds. Their means, their standard
    deviations and the scores of their skipped folds are NaN, and they rank last.

    Args:
        estimator: The estimator or pipeline to tune.
        param_distributions: A SciPy distribution or a list for each parameter's name, or a list of
            such dictionaries.
        n_iter: The number of candidates, pruned ones included; fewer if the space is smaller.
        scoring: A scorer, or several. The search maximizes the one that `refit` names, or else
            the first.
        n_jobs: The number of joblib workers.
        refit: Whether to fit the best candidate on all rows; the scorer's name if there are
            several; or a function from `cv_results_` to the best index.
        cv: The number of folds, a splitter, or an iterable of splits.
        verbose: 1 prints the number of fits, and 2 or more prints each fit.
        pre_dispatch: As for `joblib.Parallel`.
        random_state: The seed of the search.
        error_score: The score of a failed fit, or "raise".
        return_train_score: Whether `cv_results_` has the training scores too.
        prune: Whether to skip the remaining folds of a candidate that is unlikely to be the best.
            Nothing is pruned if `refit` is a function, or is False with several scorers.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RandomizedSearchCV._parameter_constraints,
        "prune": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        prune: bool = True,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.prune = prune

    # The inherited `fit` runs every candidate on every fold, and has no hook to skip one.
    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, and then fit the best candidate on all rows.

        Args:
            X: The features.
            y: The targets, or None for an unsupervised estimator.
            **params: `groups` for the splitter, and the parameters of the estimator's `fit`.

        Raises:
            ValueError: If a parameter is invalid, or all fits fail.
        """
        scorers, refit_metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits:
            raise InputError(f"cv must give at least one split, and {self.cv!r} gave none")
        self.n_splits_ = len(splits)
        candidates = self._evaluate_candidates(
            splits,
            X=X,
            y=y,
            scorer=scorers,
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
        )
        self.cv_results_ = results = self._build_cv_results(candidates)
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        self.multimetric_ = isinstance(candidates[0].results[0]["test_scores"], dict)
        refit_metric = self.refit if self.multimetric_ else refit_metric
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, refit_metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{refit_metric}"][self.best_index_]
        if self.refit:
            self._fit_best_estimator([X] if y is None else [X, y], routed.estimator.fit)
        return self

    def _evaluate_candidates(self, splits: list[Any], **arguments: Any) -> list[Candidate]:
        """Run the tuner. `arguments` are passed to each call of `_fit_and_score`."""
        ParameterSampler(self.param_distributions, self.n_iter)  # validates the types
        random_state = check_random_state(self.random_state)
        space = ParameterSpace(self.param_distributions, random_state)
        trial_count = int(min(self.n_iter, space.size))
        if self.verbose:
            print(f"Fitting up to {len(splits)} folds for each of {trial_count} candidates")

        def build_call(candidate: Candidate, fold: int) -> Any:
            return delayed(_fit_and_score)(
                clone(self.estimator),
                train=splits[fold][0],
                test=splits[fold][1],
                parameters=candidate.parameters,
                split_progress=(fold, len(splits)),
                candidate_progress=(candidate.number, trial_count),
                return_train_score=self.return_train_score,
                return_times=True,
                error_score=self.error_score,
                verbose=self.verbose,
                **arguments,
            )

        batch_size = max(_MIN_BATCH_SIZE, effective_n_jobs(self.n_jobs))
        round_size = max(_MIN_ROUND_SIZE, trial_count // _MAX_ROUND_COUNT)
        with (
            tempfile.TemporaryDirectory() as directory,
            open_batch_queue(self.n_jobs, self.pre_dispatch) as queue,
        ):
            backend = FoldBackend(
                space, queue, build_call, self._get_score, self._can_prune, len(splits), batch_size
            )
            tuner = Tuner(
                Journal(Path(directory, "journal")),
                backend,
                Hyperparameters(space.space, constants={}),
                [SCORE],
                seed=int(random_state.randint(2**31 - 1)),
                is_synchronous=False,
            )
            phase = Phase("search", trial_count, f"{__name__}._QuietZoomSearch", round_size)
            tuner.run_phase(phase, Deadlines())
        return backend.candidates

    def _get_score(self, result: FoldResult) -> float:
        scores = result["test_scores"]
        if result["fit_error"] is not None:
            return math.nan
        if not isinstance(scores, dict):
            return float(scores)
        self._check_refit_for_multimetric(scores)  # a function's keys are known only now
        return float(scores[self.refit if isinstance(self.refit, str) else next(iter(scores))])

    def _can_prune(self, result: FoldResult) -> bool:
        """Return whether one score alone selects the best candidate."""
        has_one_objective = self.refit or not isinstance(result["test_scores"], dict)
        return self.prune and has_one_objective and not callable(self.refit)

    def _build_cv_results(self, candidates: list[Candidate]) -> dict[str, Any]:
        finished = [result for candidate in candidates for result in candidate.results]
        _warn_or_raise_about_fit_failures(finished, self.error_score)
        _insert_error_scores(finished, self.error_score)
        skipped = {
            key: dict.fromkeys(value, np.nan) if isinstance(value, dict) else np.nan
            for key, value in finished[0].items()
        }
        padded = [
            result
            for candidate in candidates
            for result in candidate.results + [skipped] * (self.n_splits_ - len(candidate.results))
        ]
        with warnings.catch_warnings():
            if all(np.isfinite(candidate.scores).all() for candidate in candidates):
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            results = self._format_results(
                [candidate.parameters for candidate in candidates],
                self.n_splits_,
                padded,
                {"pruned": [candidate.is_pruned for candidate in candidates]},
            )
        for key in ("fit_time", "score_time"):
            times = [[result[key] for result in candidate.results] for candidate in candidates]
            results[f"mean_{key}"] = np.array(list(map(np.mean, times)))
            results[f"std_{key}"] = np.array(list(map(np.std, times)))
        return results

    def _fit_best_estimator(self, data: list[Any], fit_params: dict[str, Any]) -> None:
        # A parameter's value may itself be an estimator, which must stay unfitted.
        parameters = clone(self.best_params_, safe=False)
        self.best_estimator_ = clone(self.estimator).set_params(**parameters)
        start_time = time.perf_counter()
        self.best_estimator_.fit(*data, **fit_params)
        self.refit_time_ = time.perf_counter() - start_time
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
