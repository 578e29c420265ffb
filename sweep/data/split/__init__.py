"""Split the rows into training, validation and test sets."""
