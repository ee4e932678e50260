"""CMake and the wheel's build read the version from this file."""

__version__ = "0.1.0"
