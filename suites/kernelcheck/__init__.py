"""Internal. Inputs, references and comparisons for the built-in suites.

Inputs and references live on the CPU, so that a faulty GPU or TF32 cannot touch them.
Nothing here depends on torch's default dtype. docs/suites.md derives the error bounds.
"""
