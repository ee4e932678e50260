"""The declaration of every option, in a file for each heading of `--help`."""
