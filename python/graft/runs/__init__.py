"""A run, from its options to its results, and what it takes over from earlier runs."""
