"""Any classifier's mean over a row's missing values, under a generative model of the same table."""
