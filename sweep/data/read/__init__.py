"""Read files and DataFrames as tables, and parse numbers and dates."""
