"""`classify`: prepare a table, compare the classifiers on held-out rows, and keep the best."""
