"""The search spaces that `sweeper launch` knows by name."""
