"""Internal. Reading logs and naming causes."""
