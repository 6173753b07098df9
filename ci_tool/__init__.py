"""Test a FlashInfer wheel and say what broke and who has to act.

The public interface is the command line, its exit codes and its JSON. Every module
of this package is internal and may change in any release.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
