"""Turn a table into training data: read it, infer column types, split it and encode it.

Nothing is imported here, so that `sweep.data.settings` loads without pandas.
"""
