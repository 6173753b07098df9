"""Wheels, servers and a CLI runner for the tests."""
