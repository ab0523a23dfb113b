"""What a table of features shows, in sentences."""
