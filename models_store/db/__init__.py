"""Database connections, transactions and generic queries."""
