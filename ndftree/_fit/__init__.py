"""From an estimator's parameters to jobs that grow trees."""
