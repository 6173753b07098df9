"""A real git repository for a test."""

import os
import subprocess


class Checkout:
    """A repository on the branch `main`, which no configuration of this machine reaches."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self("init", "--initial-branch=main")

    def __call__(self, *arguments):
        """Run git, and return what it prints."""
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        argv = ["git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@example.test", *arguments]
        return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout

    def commit(self):
        """Commit all that the folder holds."""
        self("add", "--all")
        self("commit", "--allow-empty", "--message=change")
