"""Moves a project's pins to another FlashInfer, and writes the text of the pull request.

Start with `pipeline.py`, which shows all the steps. `wheels/pins/places.py` finds the pins, `choosing.py` decides which
of them move, and `rewriting.py` finds their bytes. Only `writing.py` changes the project, as the last step.
"""
