"""What a PostgreSQL source and a PostgreSQL target share: connecting, and reading values."""
