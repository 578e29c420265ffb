# Nothing varies until you add to it. The default for model=custom.
{}
