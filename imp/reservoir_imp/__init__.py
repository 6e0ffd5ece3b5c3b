"""The Information Marketplace: finds data, documents and people."""
