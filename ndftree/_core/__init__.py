"""The compiled core. It knows nothing of estimators, files or data frames."""
