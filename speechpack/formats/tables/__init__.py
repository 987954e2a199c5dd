"""Tables as people and programs save them: delimited text, workbooks, Parquet and Arrow."""
