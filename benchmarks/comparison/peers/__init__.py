"""The workers of the peers. Each runs in a process of its own, through __main__."""
