"""The operator's command. It reaches Redshift only through the functions."""
