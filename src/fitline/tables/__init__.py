"""Any source of data as typed blocks of rows, and the tables that results come in."""
