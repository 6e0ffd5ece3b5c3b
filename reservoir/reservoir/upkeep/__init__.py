"""Looking after tables: reports, proofs, repairs, and the chores that run by themselves."""
