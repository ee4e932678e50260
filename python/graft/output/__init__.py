"""The folders that commands write, and the rules that keep the user's files in them safe."""
