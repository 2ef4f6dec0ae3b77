"""Map over the blocks of a table and merge the results, on local threads or on Dask."""
