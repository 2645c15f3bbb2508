"""Rows of text from delimited files, workbooks and Parquet files."""
