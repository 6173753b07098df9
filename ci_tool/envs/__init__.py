"""Internal. Building, probing and caching environments."""
