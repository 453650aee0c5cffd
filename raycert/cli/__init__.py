"""The `raycert` command: a module for each subcommand, listed in `main`. Nothing imports it."""
