"""What is known of tables and people, with nobody keeping it by hand."""
