"""Renders a conversation with its chat template, and finds the tokens that carry loss."""
