"""From coefficients to answers: means, contrasts, slopes and tests."""
