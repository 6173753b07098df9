"""Rotary position embedding. It is a package, so that its `test_speed` can be imported beside that of attention."""
