"""The categories of failure that come from a run itself, and not from a triage rule."""

NO_KERNEL = "no-kernel-launched"
SLOWDOWN = "slowdown"
