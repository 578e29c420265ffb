# Optuna's TPE; needs the `optuna` extra.
name: optuna
_target_: ray.tune.search.optuna.OptunaSearch
round_size: 10
