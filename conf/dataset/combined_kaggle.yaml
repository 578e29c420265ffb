# Kaggle johnsmith88/heart-disease-dataset: 1,025 rows, fetched on first use or read from `path`.
name: combined_kaggle
path: null
