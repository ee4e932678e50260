"""A PEFT adapter's folder: its config, its tensors and its tokenizer, and how it is merged."""
