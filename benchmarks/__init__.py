"""Times fitline beside its peers. Run `python -m benchmarks [words in a case name]`."""
