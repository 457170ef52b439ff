"""MySQL 8.0 and MariaDB 10.11, and later ones, through the binary log."""
