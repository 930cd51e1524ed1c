"""Local AWS and Redshift for the demo and the tests. Everything listens on loopback."""
