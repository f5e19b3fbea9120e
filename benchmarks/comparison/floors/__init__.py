"""benchmarks/floors: the time of each kernel of a step, beside the least that it could take."""
