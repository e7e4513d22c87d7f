"""Pictures of models and results, on Matplotlib's axes."""
