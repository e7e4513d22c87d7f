"""What every other layer stands on: errors, compilation, threads and tables."""
