"""Recognizes what a record holds: a text, a prompt and its completion, a chat, or token ids."""
