"""PostgreSQL 14 and later, through a slot, a publication and pgoutput."""
