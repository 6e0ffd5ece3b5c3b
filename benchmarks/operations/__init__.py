"""What a running stack costs: with many topics, and as time passes."""
