"""A read-only port that speaks PostgreSQL's protocol, for BI tools."""
