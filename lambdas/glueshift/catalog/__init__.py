"""The Glue Data Catalog: what should exist."""
