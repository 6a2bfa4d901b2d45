"""What every estimator needs: checks of its input, and a way to publish a fit."""
