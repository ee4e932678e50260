"""Starts Graft's C++ tools, the compiler and the runtime, and reads what they answer."""
