"""The CSV files that people edit and read: grants, and exports of the audit log."""
