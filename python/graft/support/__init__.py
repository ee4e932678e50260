"""Files, messages, signals and child processes. Nothing here knows of models or training."""
