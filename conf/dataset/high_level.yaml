# Kaggle sulianova/cardiovascular-disease-dataset: 70,000 rows, fetched on first use or read from `path`.
name: high_level
path: null
