"""What benchmarks/compare runs. Only the peers and the plot need more than Python itself."""
