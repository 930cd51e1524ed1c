"""What runs in Lambda: catalog changes become secured views, and grants open them."""
