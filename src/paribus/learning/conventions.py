"""What our scikit-learn-style estimators share. Importing it loads scikit-learn."""

from sklearn.exceptions import NotFittedError

from paribus.errors import DataError


class NotFitted(DataError, NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""
