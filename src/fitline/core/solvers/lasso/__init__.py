"""The lasso and the elastic net, by coordinate descent."""
