"""Parse rows for prediction by the stored specs. No row's value depends on another row."""
