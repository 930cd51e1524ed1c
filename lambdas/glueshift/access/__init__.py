"""Who may see which rows: the permissions table and its history."""
