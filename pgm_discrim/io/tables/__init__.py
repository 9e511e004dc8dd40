"""Reading tables: CSV, TSV, workbooks, ARFF and Parquet."""
