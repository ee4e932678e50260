"""The tokens that a run adds to its model, those whose rows it trains, and the saved tokenizer."""
