"""The scikit-learn estimators, with their base classes and the checks on their input."""
