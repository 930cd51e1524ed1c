"""Every statement sent to Redshift. glueshift.warehouse.sql fills in the {placeholders}."""
