"""Glue, S3 Tables and Iceberg REST catalogs: what should exist."""
