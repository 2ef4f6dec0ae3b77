"""The scikit-learn door. Nothing else in fitline imports scikit-learn."""
