"""The report's sections: each figure with its caption and its table."""
