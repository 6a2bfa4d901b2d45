"""What every estimator shares: its protocol, parameters, callbacks, names and printing."""
