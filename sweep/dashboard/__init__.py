"""A live dashboard of one run, or of a directory of runs, built from the report's figures."""
