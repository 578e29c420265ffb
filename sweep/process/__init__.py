"""Process-wide state: exit codes, signals and thread pools."""
