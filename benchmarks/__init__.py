"""Measurements of Reservoir against its peers. `docs/benchmarks.md` describes the method."""
